package memory

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unicode"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kubejson "sigs.k8s.io/json"
)

const maxProblemsShown = 20

var apiVersions = map[string]string{"Deployment": "apps/v1", "DaemonSet": "apps/v1", "Pod": "v1", "PodDisruptionBudget": "policy/v1"}

// manifest is one decoded object, with its defaults and without what only a server may set.
type manifest struct {
	kind   string
	object metav1.Object
}

type manifestReader struct {
	validate  func(metav1.Object) field.ErrorList
	manifests []manifest
	seenIn    map[string]string
	problems  []error
	// unshown counts the problems past the first ones.
	unshown int
}

func readManifests(text string, validate func(metav1.Object) field.ErrorList) ([]manifest, error) {
	documents, err := splitDocuments(text)
	if err != nil {
		return nil, printable(err.Error())
	}
	r := manifestReader{validate: validate, seenIn: map[string]string{}}
	for _, d := range documents {
		r.read(d, false)
	}
	if r.unshown > 0 {
		r.problems = append(r.problems, fmt.Errorf("and %d more", r.unshown))
	}
	if len(r.problems) == 0 && len(r.manifests) == 0 {
		return nil, errors.New("the manifests hold no object; give a Deployment, DaemonSet, Pod or PodDisruptionBudget")
	}
	return r.manifests, errors.Join(r.problems...)
}

func (r *manifestReader) refuse(where string, problems ...error) {
	shown := min(len(problems), maxProblemsShown-len(r.problems))
	for _, problem := range problems[:shown] {
		r.problems = append(r.problems, printable(where+": "+problem.Error()))
	}
	r.unshown += len(problems) - shown
}

// printable replaces control characters, because a field's path holds the user's keys unquoted.
func printable(message string) error {
	return errors.New(strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, message))
}

func (r *manifestReader) read(d document, inList bool) {
	var fields map[string]any
	decoder := json.NewDecoder(bytes.NewReader(d.json))
	decoder.UseNumber()
	if err := decoder.Decode(&fields); err != nil {
		r.refuse(d.where, errors.New("it is not a Kubernetes object; start it with apiVersion and kind"))
		return
	}
	kind, _ := fields["kind"].(string)
	apiVersion, _ := fields["apiVersion"].(string)
	switch {
	case kind == "List" && !inList:
		var list metav1.List
		r.refuse(d.where, decodeStrictly(d.json, &list)...)
		for i, item := range list.Items {
			r.read(document{fmt.Sprintf("%s, item %d", d.where, i+1), item.Raw}, true)
		}
	case kind == "":
		r.refuse(d.where, errors.New("kind: it is missing; set it to Deployment, DaemonSet, Pod or PodDisruptionBudget"))
	case apiVersions[kind] == "":
		r.refuse(d.where, fmt.Errorf("kind: the embedded cluster has no %q; keep only Deployment, DaemonSet, Pod and PodDisruptionBudget", kind))
	case apiVersion != apiVersions[kind]:
		r.refuse(d.where, fmt.Errorf("apiVersion: there is no %s in %q; use %q", kind, apiVersion, apiVersions[kind]))
	default:
		metadata, _ := fields["metadata"].(map[string]any)
		name, _ := metadata["name"].(string)
		d.where += fmt.Sprintf(" (%s %.253q)", kind, name)
		if problem := checkQuantities(fields, nil, false); problem != nil {
			r.refuse(d.where, problem)
		} else {
			r.refuse(d.where, r.readObject(d, kind)...)
		}
	}
}

func (r *manifestReader) readObject(d document, kind string) []error {
	object, problems := decodeObject(d.json, kind)
	if len(problems) > 0 {
		return problems
	}
	for _, problem := range r.validate(object) {
		problems = append(problems, problem)
	}
	identity := kind + " " + keyOf(object)
	if first, repeated := r.seenIn[identity]; repeated {
		problems = append(problems, fmt.Errorf("metadata.name: %s has it too; rename or remove one", first))
	}
	r.seenIn[identity] = d.where
	r.manifests = append(r.manifests, manifest{kind, object})
	return problems
}

func decodeObject(data []byte, kind string) (metav1.Object, []error) {
	switch kind {
	case "Deployment":
		var d appsv1.Deployment
		problems := decodeStrictly(data, &d)
		d.Spec.Replicas = cmp.Or(d.Spec.Replicas, new(int32(1)))
		setPodDefaults(&d.Spec.Template.Spec)
		return &appsv1.Deployment{ObjectMeta: ownMetadata(&d), Spec: d.Spec}, problems
	case "DaemonSet":
		var d appsv1.DaemonSet
		problems := decodeStrictly(data, &d)
		setPodDefaults(&d.Spec.Template.Spec)
		return &appsv1.DaemonSet{ObjectMeta: ownMetadata(&d), Spec: d.Spec}, problems
	case "Pod":
		var p corev1.Pod
		problems := decodeStrictly(data, &p)
		setPodDefaults(&p.Spec)
		return &corev1.Pod{ObjectMeta: ownMetadata(&p), Spec: p.Spec}, problems
	default:
		var b policyv1.PodDisruptionBudget
		problems := decodeStrictly(data, &b)
		return &policyv1.PodDisruptionBudget{ObjectMeta: ownMetadata(&b), Spec: b.Spec}, problems
	}
}

// ownMetadata drops what the server of an exported object had set.
func ownMetadata(object metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: cmp.Or(object.GetNamespace(), metav1.NamespaceDefault), Name: object.GetName(),
		Labels: object.GetLabels(), Annotations: object.GetAnnotations(),
		OwnerReferences: object.GetOwnerReferences(), Finalizers: object.GetFinalizers(),
	}
}

func decodeStrictly(data []byte, into any) []error {
	strict, err := kubejson.UnmarshalStrict(data, into)
	if mismatch := new(json.UnmarshalTypeError); errors.As(err, &mismatch) {
		return []error{fmt.Errorf("%s: it can't be this %s; use %s", mismatch.Field, mismatch.Value, describeType(mismatch.Type))}
	}
	if err != nil {
		return []error{err}
	}
	for i, problem := range strict {
		strict[i] = fmt.Errorf("%w; check its spelling and indentation, or remove it", problem)
	}
	return strict
}

func describeType(wanted reflect.Type) string {
	switch wanted.Kind() {
	case reflect.String:
		return "text, in quotes"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "a mapping of keys to values"
	default:
		return "a whole number (" + wanted.Kind().String() + ")"
	}
}
