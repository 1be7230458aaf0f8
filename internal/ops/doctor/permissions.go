package doctor

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"

	"github.com/vmferry/vmferry/deploy"
	"github.com/vmferry/vmferry/k8sclient"
)

const admissionVersion = "admissionregistration.k8s.io/v1"

var (
	identities  = k8sclient.Kind[authenticationv1.SelfSubjectReview]{APIVersion: "authentication.k8s.io/v1", Name: "SelfSubjectReview", Resource: "selfsubjectreviews"}
	ownReviews  = k8sclient.Kind[authorizationv1.SelfSubjectAccessReview]{APIVersion: "authorization.k8s.io/v1", Name: "SelfSubjectAccessReview", Resource: "selfsubjectaccessreviews"}
	reviews     = k8sclient.Kind[authorizationv1.SubjectAccessReview]{APIVersion: "authorization.k8s.io/v1", Name: "SubjectAccessReview", Resource: "subjectaccessreviews"}
	accounts    = k8sclient.Kind[k8sclient.Meta]{APIVersion: "v1", Name: "ServiceAccount", Resource: "serviceaccounts"}
	policyParts = []k8sclient.Kind[k8sclient.Meta]{
		{APIVersion: admissionVersion, Name: "ValidatingAdmissionPolicy", Resource: "validatingadmissionpolicies"},
		{APIVersion: admissionVersion, Name: "ValidatingAdmissionPolicyBinding", Resource: "validatingadmissionpolicybindings"},
	}
)

type right = authorizationv1.ResourceAttributes

func (c *cluster) whoAmI(ctx context.Context) (string, error) {
	review, err := identities.In(c.kube, "").Create(ctx, &authenticationv1.SelfSubjectReview{})
	if err != nil {
		return "", err
	}
	return review.Status.UserInfo.Username, nil
}

func (c *cluster) chartsAccount() string {
	return "system:serviceaccount:" + c.Namespace + ":" + deploy.Account
}

// worker names the chart's account where there is one, because an administrator's own rights say nothing of the worker's.
func (c *cluster) worker(ctx context.Context) (user string, err error) {
	if c.user == c.chartsAccount() {
		return c.user, nil
	}
	account, err := accounts.In(c.kube, c.Namespace).Get(ctx, deploy.Account)
	switch {
	case account != nil:
		return c.chartsAccount(), nil
	case apierrors.IsForbidden(err):
		return c.user, nil // a worker that runs under another account may not look
	}
	return c.user, err
}

func (c *cluster) checkPermissions(ctx context.Context, n *notes) {
	user, err := c.worker(ctx)
	if n.fault("permissions", Failure, err, "") {
		return
	}
	rights, err := chartRights(c.Namespace, c.Staging)
	if n.fault("permissions", Failure, err, "") {
		return
	}
	lacking, err := c.denied(ctx, user, rights)
	switch {
	case n.fault("permissions", Failure, err, ""):
		return
	case lacking != nil:
		n.add("permissions", Failure, "%s may not %s. Install or upgrade the chart, which grants that.", user, describe(lacking))
	default:
		n.add("permissions", OK, "%s has all %d rights that a worker needs.", user, len(rights))
	}
	if user == c.chartsAccount() {
		c.checkConfinement(ctx, n, user)
	}
}

func (c *cluster) checkConfinement(ctx context.Context, n *notes, user string) {
	for _, part := range policyParts {
		found, err := part.In(c.kube, "").Get(ctx, "vmferry-"+c.Namespace)
		if n.fault("confinement", Warning, err, "") {
			return
		}
		if found == nil {
			n.add("confinement", Failure, "%s vmferry-%s is missing, so the worker can write in any namespace. Upgrade the chart, which puts it back.", part.Name, c.Namespace)
			return
		}
	}
	// Every verb gives a Secret away: the reply to a change or a deletion holds the object.
	var onSecrets []right
	for _, verb := range []string{"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"} {
		onSecrets = append(onSecrets, right{Verb: verb, Resource: "secrets"})
	}
	lacking, err := c.denied(ctx, user, onSecrets)
	switch granted := slices.DeleteFunc(onSecrets, func(r right) bool { return slices.Contains(lacking, r) }); {
	case n.fault("confinement", Warning, err, ""):
	case len(granted) > 0:
		n.add("confinement", Warning, "The worker may %s in every namespace, which it does not need. Upgrade the chart, or remove the ClusterRoleBinding that allows it.", describe(granted))
	default:
		n.add("confinement", OK, "The admission policy is installed, and the worker has no right to Secrets across the cluster.")
	}
}

// chartRights lists each verb on each resource that the chart's roles grant.
func chartRights(namespace, staging string) (rights []right, err error) {
	manifests, err := deploy.Access(namespace, staging)
	if err != nil {
		return nil, err
	}
	for manifest := range bytes.SplitSeq(manifests, []byte("\n---\n")) {
		var role rbacv1.Role // other kinds have no rules
		if err := yaml.Unmarshal(manifest, &role); err != nil {
			return nil, fmt.Errorf("read the chart's roles: %w", err)
		}
		for _, rule := range role.Rules {
			if rule.ResourceNames == nil {
				rule.ResourceNames = []string{""}
			}
			for _, path := range rule.Resources {
				resource, subresource, _ := strings.Cut(path, "/")
				for _, name := range rule.ResourceNames {
					for _, verb := range rule.Verbs {
						rights = append(rights, right{Namespace: role.Namespace, Verb: verb, Group: rule.APIGroups[0], Resource: resource, Subresource: subresource, Name: name})
					}
				}
			}
		}
	}
	return rights, nil
}

// denied returns those of the rights that the user does not have.
func (c *cluster) denied(ctx context.Context, user string, rights []right) (lacking []right, err error) {
	allowed := make([]bool, len(rights))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i := range rights {
		group.Go(func() (err error) {
			allowed[i], err = c.allows(ctx, user, &rights[i])
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for i := range rights {
		if !allowed[i] {
			lacking = append(lacking, rights[i])
		}
	}
	return lacking, nil
}

func (c *cluster) allows(ctx context.Context, user string, r *right) (bool, error) {
	if user == c.user {
		review, err := ownReviews.In(c.kube, "").Create(ctx, &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: r}})
		return err == nil && review.Status.Allowed, err
	}
	review, err := reviews.In(c.kube, "").Create(ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		ResourceAttributes: r, User: user, Groups: []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + c.Namespace},
	}})
	return err == nil && review.Status.Allowed, err
}

// describe words rights as in "get, list plans.forklift.konveyor.io in vmferry; patch persistentvolumes".
func describe(rights []right) string {
	var objects []string
	verbs := map[string][]string{}
	for _, r := range rights {
		object := strings.TrimSpace(strings.TrimSuffix(strings.TrimSuffix(r.Resource+"/"+r.Subresource, "/")+"."+r.Group, ".") + " " + r.Name)
		if r.Namespace != "" {
			object += " in " + r.Namespace
		}
		if verbs[object] = append(verbs[object], r.Verb); !slices.Contains(objects, object) {
			objects = append(objects, object)
		}
	}
	for i, object := range objects {
		objects[i] = strings.Join(verbs[object], ", ") + " " + object
	}
	return strings.Join(objects, "; ")
}
