package memkube

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// appKinds are those of Cozystack's apps, by resource. As there, an app is kept only as a HelmRelease.
var appKinds = map[string]struct{ name, prefix string }{"vminstances": {"VMInstance", "vm-instance-"}, "vmdisks": {"VMDisk", "vm-disk-"}}

// ApplyApp is Apply for the release of an app, such as vmdisks/tenant-a/db-0.
func (c *Cluster) ApplyApp(key, app string, args ...any) {
	c.t.Helper()
	key, release, err := releaseOf(key, fmt.Appendf(nil, app, args...))
	require.NoError(c.t, err)
	c.Apply(key, "%s", release)
}

// createApp is Cozystack's apps API, of which only creation is played.
func (c *Cluster) createApp(key string, app []byte) (json.RawMessage, error) {
	key, release, err := releaseOf(key, app)
	if err != nil {
		return nil, err
	}
	if c.objects[key] != nil {
		return nil, fmt.Errorf("failed to create HelmRelease: %s already exists", key)
	}
	stored, err := c.store(key, release)
	if err != nil {
		return nil, err
	}
	return jsonpatch.MergePatch(app, fmt.Appendf(nil, `{"metadata":{"uid":%q}}`, stored.GetUID()))
}

func isApp(key string) bool {
	resource, _, _ := strings.Cut(key, "/")
	return appKinds[resource].name != ""
}

func releaseOf(appKey string, document []byte) (key string, release []byte, err error) {
	var app struct {
		Metadata metav1.ObjectMeta
		Spec     json.RawMessage
	}
	app.Spec = json.RawMessage("{}")
	if err := yaml.Unmarshal(document, &app); err != nil {
		return "", nil, err
	}
	parts := strings.Split(appKey, "/")
	kind := appKinds[parts[0]]
	meta := metav1.ObjectMeta{Labels: map[string]string{"apps.cozystack.io/application.kind": kind.name}}
	for name, value := range app.Metadata.Labels {
		meta.Labels["apps.cozystack.io-"+name] = value
	}
	for name, value := range app.Metadata.Annotations {
		metav1.SetMetaDataAnnotation(&meta, "apps.cozystack.io-"+name, value)
	}
	encoded, err := json.Marshal(meta)
	return "helmreleases/" + parts[1] + "/" + kind.prefix + parts[2],
		fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Object","metadata":%s,"spec":{"install":{},"upgrade":{},"values":%s}}`, encoded, app.Spec), err
}
