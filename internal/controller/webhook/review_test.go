package webhook

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"hostports.dev/scheduler/internal/admission"
	"hostports.dev/scheduler/internal/controller/looptest"
)

func TestReviewsAreAnswered(t *testing.T) {
	h := newHandler(looptest.New(t).Env, Options{Settings: admission.Settings{SchedulerName: "ours", Mutate: true, Validate: true}})
	review := func(resource, object string) string {
		return `{"request":{"uid":"u","resource":{"resource":"` + resource + `"},"namespace":"a","object":` + object + `,"oldObject":null}}`
	}
	pod := func(request string) string {
		return `{"metadata":{"annotations":{"request.hostports.dev/p":` + request + `}},"spec":{"schedulerName":"ours","hostNetwork":true,"containers":[{"name":"c"}]}}`
	}
	for name, c := range map[string]struct{ body, patch, warning, refusal, failure string }{
		"a pod":             {body: review("pods", pod(`"udp"`)), patch: "HOSTPORT_P", warning: "there is no pool"},
		"a bad request":     {body: review("pods", pod(`"quic"`)), refusal: "start with tcp"},
		"an unreadable pod": {body: review("pods", pod("1")), refusal: "decoding the object"},
		"a workload":        {body: review("jobs", `{"spec":{"template":`+pod(`"quic"`)+`}}`), refusal: "start with tcp"},
		"unlike a pod":      {body: review("services", `{"spec":{"containers":1}}`)},
		"not JSON":          {body: "{", failure: "no AdmissionReview"},
		"no request":        {body: "{}", failure: "no AdmissionReview"},
		"too long":          {body: review("pods", pod(`"udp"`)) + strings.Repeat(" ", maxReviewLen), failure: "too large"},
	} {
		t.Run(name, func(t *testing.T) {
			w := httptest.NewRecorder()
			h.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(c.body)))
			if c.failure != "" {
				if w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), c.failure) {
					t.Errorf("got %d %s, want a failure with %q", w.Code, w.Body, c.failure)
				}
				return
			}
			var answer admissionv1.AdmissionReview
			if err := json.Unmarshal(w.Body.Bytes(), &answer); err != nil {
				t.Fatal(err)
			}
			got, refusal := answer.Response, ""
			if got.Result != nil {
				refusal = got.Result.Message
			}
			has := func(text, want string) bool { return strings.Contains(text, want) && (text == "") == (want == "") }
			if got.UID != "u" || got.Allowed != (c.refusal == "") || !has(refusal, c.refusal) || !has(string(got.Patch), c.patch) || !has(strings.Join(got.Warnings, ""), c.warning) {
				t.Errorf("got %s", w.Body)
			}
		})
	}
}

// Whatever a review holds, it is either allowed, or refused with a cause and no patch.
func FuzzReview(f *testing.F) {
	const pod = `{"metadata":{"annotations":{"request.hostports.dev/p":"tcp,replaces=80"}},"spec":{"containers":[{"name":"c","ports":[{"containerPort":80}]}]}}`
	for resource, object := range map[string]string{
		"pods": pod, "jobs": `{"spec":{"template":` + pod + `}}`, "hostportpools": `{"spec":{"ports":"7000-7009"}}`,
		"services": `{"metadata":{"annotations":{"hostports.dev/target-ports":"80=p"}},"spec":{"ports":[{"targetPort":80}]}}`,
	} {
		f.Add(resource, object, "null")
		f.Add(resource, object, object)
	}
	h := newHandler(looptest.New(f).Env, Options{Settings: admission.Settings{SchedulerName: "ours", Mutate: true, Validate: true}})
	f.Fuzz(func(t *testing.T, resource, object, old string) {
		got := h.answer(t.Context(), []byte(`{"request":{"uid":"u","resource":{"resource":"`+resource+`"},"namespace":"a","object":`+object+`,"oldObject":`+old+`}}`))
		if got != nil && !got.Allowed && (got.Result.Message == "" || got.Patch != nil) {
			t.Errorf("got %+v", got)
		}
	})
}
