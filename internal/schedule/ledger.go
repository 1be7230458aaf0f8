package schedule

import "slices"

// Claim is one import's request for slots. Ledgers store it, so its JSON is a format.
type Claim struct {
	// Import is the key of the import's record. An import has at most one claim.
	Import string `json:"import"`
	// Together joins the claims of an app, which are granted at once when all Size of them have been made.
	Together string `json:"together,omitempty"`
	Size     int    `json:"size,omitempty"`
	Slots    []Use  `json:"slots"`
	// Limits are those of the import's source.
	PerHost      int  `json:"perHost,omitempty"`
	PerDatastore int  `json:"perDatastore,omitempty"`
	Granted      bool `json:"granted,omitempty"`
	// Lacking is what a claim that is complete waits for.
	Lacking Resource `json:"lacking,omitzero"`
}

// Grant gives slots to the claims that can have them. The claims are all those of one vCenter, oldest first.
//
// Later claims may pass one that waits, but cannot starve it: none takes what an
// earlier one lacks, and the oldest has all that it needs set aside.
func Grant(claims []*Claim) {
	p := newPool(Limits{}.withDefaults())
	var requests [][]*Claim
	for _, claim := range claims {
		if claim.Granted {
			p.take(p.demands(claim.Slots))
		} else if at := slices.IndexFunc(requests, func(r []*Claim) bool { return claim.Together != "" && r[0].Together == claim.Together }); at >= 0 {
			requests[at] = append(requests[at], claim)
		} else {
			requests = append(requests, []*Claim{claim})
		}
	}
	oldest := true
	for _, request := range requests {
		var demands []demand
		for _, claim := range request {
			demands, claim.Lacking = sum(demands, p.demands(claim.Slots)), Resource{}
		}
		if len(request) < request[0].Size {
			continue
		}
		limits := Limits{PerHost: request[0].PerHost, PerDatastore: request[0].PerDatastore}.withDefaults()
		for _, d := range demands {
			p.stocks[d.at].limit = limits.of(p.stocks[d.at].Resource)
		}
		lacking, ok := p.try(demands)
		if !ok && oldest {
			p.take(demands)
			oldest = false
		}
		for _, claim := range request {
			claim.Granted, claim.Lacking = ok, lacking
		}
	}
}
