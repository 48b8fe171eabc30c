package command

import (
	"crypto/sha256"
	"fmt"
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/sets"
)

// followed lists the code of Kubernetes that ours repeats, wraps or relies on in detail.
// When a new release changes one, read the difference, carry it over, and update the digest.
var followed = []struct{ file, declaration, digest, ours string }{
	{"kubernetes/cmd/kube-scheduler/scheduler.go", "import", "812e43a05cc2", "the blank imports in command.go"},
	{"kubernetes/cmd/kube-scheduler/scheduler.go", "main", "a0c55f6dd3f0", "cmd/scheduler"},
	{"kubernetes/cmd/kube-scheduler/app/server.go", "NewSchedulerCommand", "b7266ca6104f", "New"},
	{"kubernetes/cmd/kube-scheduler/app/server.go", "runCommand", "dc052a823717", "New and informerFactories"},
	{"kubernetes/cmd/kube-scheduler/app/server.go", "Setup", "c8c9b43212f9", "build"},
	{"kubernetes/cmd/kube-scheduler/app/server.go", "getRecorderFactory", "949bb960aaeb", "recorderFactory"},
	{"kubernetes/cmd/kube-scheduler/app/server.go", "Run", "60d7a9042aa3", "checkLease and the takeover"},
	{"kubernetes/cmd/kube-scheduler/app/options/options.go", "Options", "02b0ebf92f37", "build"},
	{"kubernetes/cmd/kube-scheduler/app/options/options.go", "Options.ApplyTo", "69cedf9c0226", "loadConfig and completeConfig"},
	{"kubernetes/cmd/kube-scheduler/app/options/options.go", "Options.ApplyDeprecated", "c72dc1268c9d", "completeConfig"},
	{"kubernetes/cmd/kube-scheduler/app/options/options.go", "Options.Config", "3fc287339bfb", "informerFactories"},
	{"kubernetes/cmd/kube-scheduler/app/options/options.go", "makeLeaderElectionConfig", "8b2a0d470e29", "takeover.Lease"},
	{"kubernetes/cmd/kube-scheduler/app/options/configfile.go", "loadConfig", "d9a7bf574ee7", "loadConfig"},
	{"kubernetes/pkg/scheduler/scheduler.go", "NewInformerFactory", "ded2a1ccaa22", "informerFactories and Takeover.Informers"},
	{"kubernetes/pkg/scheduler/scheduler.go", "newPodInformer", "42f9c1f76393", "Takeover.Informers"},
	{"kubernetes/pkg/scheduler/schedule_one.go", "Scheduler.finishBinding", "648acfee8750", "announcingRecorder"},
	{"kubernetes/pkg/scheduler/framework/plugins/defaultbinder/default_binder.go", "DefaultBinder.Bind", "2a0e4aa07a31", "Binding.Commit"},
	{"kubernetes/pkg/scheduler/framework/api_calls/pod_binding.go", "PodBindingCall.Execute", "12c04430e91c", "Binding.dispatch"},
	{"kubernetes/pkg/scheduler/util/utils.go", "BindPod", "46963995910e", "Binding.Commit"},
	{"client-go/informers/factory.go", "SharedInformerFactory", "ea6a2993beda", "the takeover's factory"},
	{"client-go/informers/factory.go", "sharedInformerFactory.StartWithContext", "8c259a49ccdd", "the takeover's pod informer"},
	{"client-go/informers/core/v1/pod.go", "NewPodInformerWithOptions", "4ee5bd8289d4", "the takeover's pod lists"},
	{"client-go/tools/cache/shared_informer.go", "SharedInformer", "1ed6d67dfe36", "the takeover's pod informer and its handlers"},
	{"client-go/tools/leaderelection/resourcelock/interface.go", "Interface", "490496e83549", "takeover.Lease"},
}

func TestUpstreamIsUnchanged(t *testing.T) {
	dirs := map[string]string{"kubernetes": moduleDir(t, "k8s.io/kubernetes"), "client-go": moduleDir(t, "k8s.io/client-go")}
	for _, f := range followed {
		module, file, _ := strings.Cut(f.file, "/")
		path := filepath.Join(dirs[module], file)
		if got := digest(t, path, f.declaration); got != f.digest {
			t.Errorf("%s in %s has changed: check %s against it, and then set its digest to %q", f.declaration, path, f.ours, got)
		}
	}
}

// reviewedGates are the feature gates that kube-scheduler's code reads.
var reviewedGates = strings.Join([]string{
	// These need code of ours: checkLease, Binding.dispatch and Binding.newestKnown.
	"CoordinatedLeaderElection SchedulerAsyncAPICalls NominatedNodeNameForExpectation",
	// These change when, or on what, the plugin is called.
	"CompositePodGroup GenericWorkload InPlacePodVerticalScalingSchedulerPreemption OpportunisticBatching PodGroupPreemptionPolicy",
	"SchedulerAsyncPreemption SchedulerPopFromBackoffQ SchedulerPreQueueingHints TopologyAwareWorkloadScheduling",
	// These concern only other plugins and endpoints, which run unchanged.
	"ComponentFlagz ComponentStatusz DRAAdminAccess DRAConsumableCapacity DRADerivedAttributes DRADeviceBindingConditions",
	"DRADeviceCompatibilityGroups DRADeviceTaintRules DRADeviceTaints DRAExtendedResource DRAFractionalCapacityRange DRAListTypeAttributes",
	"DRANodeAllocatableResources DRAOptionalNodeOperations DRAPartitionableDevices DRAPrioritizedList DRAResourceClaimDeviceStatus",
	"DRASchedulerFilterTimeout DRAWorkloadResourceClaims DynamicResourceAllocation InPlacePodLevelResourcesVerticalScaling",
	"InPlacePodVerticalScaling InterPodAffinityHostnameFastPath MatchLabelKeysInPodTopologySpread NodeDeclaredFeatures",
	"NodeInclusionPolicyInPodTopologySpread PodLevelResources StorageCapacityScoring TaintTolerationComparisonOperators",
	"VolumeAttributesClass VolumeLimitScaling",
}, " ")

func TestEveryFeatureGateIsReviewed(t *testing.T) {
	kubernetes, check := os.DirFS(moduleDir(t, "k8s.io/kubernetes")), regexp.MustCompile(`\.Enabled\(\w*features\.(\w+)`)
	read := sets.New[string]()
	for _, dir := range []string{"cmd/kube-scheduler", "pkg/scheduler"} {
		must(t, fs.WalkDir(kubernetes, dir, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			source, err := fs.ReadFile(kubernetes, path)
			for _, match := range check.FindAllSubmatch(source, -1) {
				read.Insert(string(match[1]))
			}
			return err
		}))
	}
	if diff := cmp.Diff(slices.Sorted(strings.FieldsSeq(reviewedGates)), sets.List(read)); diff != "" {
		t.Errorf("make each new gate work or refuse it at the start, and then list it (-listed +read):\n%s", diff)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func moduleDir(t *testing.T, module string) string {
	t.Helper()
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	must(t, err)
	return strings.TrimSpace(string(out))
}

// digest returns a hash of a declaration's tokens, so comments and layout do not count.
func digest(t *testing.T, path, name string) string {
	t.Helper()
	source, err := os.ReadFile(path)
	must(t, err)
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, source, parser.SkipObjectResolution)
	must(t, err)
	i := slices.IndexFunc(file.Decls, func(d ast.Decl) bool { return nameOf(d) == name })
	if i < 0 {
		t.Fatalf("%s no longer declares %s", path, name)
	}
	text := source[files.Position(file.Decls[i].Pos()).Offset:files.Position(file.Decls[i].End()).Offset]
	var tokens scanner.Scanner
	tokens.Init(files.AddFile(name, -1, len(text)), text, nil, 0)
	var words []byte
	for _, kind, literal := tokens.Scan(); kind != token.EOF; _, kind, literal = tokens.Scan() {
		words = fmt.Appendln(words, kind, literal)
	}
	return fmt.Sprintf("%.6x", sha256.Sum256(words))
}

// nameOf returns "Function", "Type", "Type.Method", or a keyword such as "import".
func nameOf(declaration ast.Decl) string {
	switch d := declaration.(type) {
	case *ast.FuncDecl:
		if d.Recv == nil {
			return d.Name.Name
		}
		return strings.TrimPrefix(types.ExprString(d.Recv.List[0].Type), "*") + "." + d.Name.Name
	case *ast.GenDecl:
		if d.Tok == token.TYPE {
			return d.Specs[0].(*ast.TypeSpec).Name.Name
		}
		return d.Tok.String()
	}
	return ""
}
