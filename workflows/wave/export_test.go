package wave

const EventsPerVM = eventsPerVM
