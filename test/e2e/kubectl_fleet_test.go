package e2e

import (
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/test/harness"
)

func TestKubectlNodesShowsUsedReservedFreeAndStranded(t *testing.T) {
	zone := func(name string) labelPair { return label(corev1.LabelTopologyZone, name) }
	c := cluster(t, withAPIService(), nodes(2, gpus(8), model("h100"), zone("east")), nodes(3, gpus(8), model("a100"), zone("east")),
		nodes(1, gpus(8), model("a100"), zone("west"), cordoned()), nodes(1, tainted("dedicated")), queue("q", starvationTimeout(time.Second)))
	h100 := selecting(harness.ModelLabel, "h100")
	c.Runs(c.Job("secret-small", gpus(2), onNode("node-1"), inNamespace(c.NewNamespace("secret")), expectedToRun(time.Hour)), 1)
	c.Runs(c.Pod("crunch", cpus("96"), onNode("node-3")), 1)
	c.Waits(c.Job("large", gangOf(2), gpus(8), h100, in("q")), WaitingForNodes, roomIsReserved)
	admin := c.AdminShell()

	admin.Shows("muster nodes", "POOL NODES RESOURCE CAPACITY USED RESERVED FREE STRANDED LARGEST GANG THAT FITS",
		"a100 4 (1 closed) nvidia.com/gpu 32 0 0 16 16 2 pods of 8 GPUs, or 16 pods of 1 GPU", "h100 2 nvidia.com/gpu 16 2 14 0 0 none",
		"<none> 1 cpu 96 0 0 96 0", "(all) 7 (1 closed) nvidia.com/gpu 48 2 14 16 16")
	admin.Shows("muster nodes --by "+corev1.LabelTopologyZone+" -o wide", "ZONE", "east 5 nvidia.com/gpu 40", "cpu 480 96", "west 1 (1 closed)")
	admin.Shows("muster nodes --by example.com/absent", "<none> 7", "no node has the label")
	admin.Shows("muster nodes -o json", `"name": "a100"`, `"pods": 2`, `"each": 8`)
	admin.Shows("__complete muster nodes --by topology", corev1.LabelTopologyZone)

	admin.Shows("muster why node/node-1", "has 0 of its 8 nvidia.com/gpu free; 6 more are idle, but reserved", "/job-secret-small", "should end in", "Reserved:", "/job-large")
	admin.Shows("muster why node node-3", "8 more are idle, but too little cpu is left")
	admin.Shows("muster why node/node-6", "since it is cordoned")
	admin.Shows("muster why node/node-7", "Runs: nothing", "dedicated:NoSchedule")
	admin.Fails("muster why node/node-9", `no node "node-9"`)
	admin.Shows("__complete muster why node/node-7", "node/node-7")

	tenant := c.TenantShell(nodeUsagesResource)
	tenant.Shows("muster nodes", "h100 2 nvidia.com/gpu 16 2 14")
	tenant.Omits(tenant.Shows("muster why node/node-1", "a gang in another namespace", "/job-large"), "secret")
	tenant.Omits(tenant.Shows("get nodeusages -o yaml", "job-large"), "secret")
	c.TenantShell(gangsResource).Fails("muster nodes", "you may not", "muster-viewer")
}

func TestATenantSeesTheirOwnQueueAndNoOtherNames(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(2, gpus(8)))
	secret := c.NewNamespace("secret")
	c.Add(queue("org", limit(gpus(12))), queue("rival", parent("org"), forNamespaces(corev1.LabelMetadataName, secret)),
		queue("team", parent("org"), guaranteed(gpus(4)), func(q *v1alpha1.QueueSpec) {
			q.Expedite = []string{secret + "/job-paper", c.Namespace + "/job-next"}
			q.NamespaceSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
				{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: []string{secret, c.Namespace}},
			}}
		}))
	editObject(c, c.Client.CoreV1().Namespaces(), c.Namespace, func(n *corev1.Namespace) { n.Annotations = map[string]string{v1alpha1.QueueAnnotation: "team"} })
	c.Runs(c.Job("train", gpus(8), in("team")), 1)
	c.Waits(c.Job("paper", gpus(8), in("team"), inNamespace(secret)), WaitingForQuota)
	c.Waits(c.Job("next", gpus(8), in("team")), WaitingForQuota)
	c.Waits(c.Job("trespasser", in("rival")), QueueNotAllowed)
	tenant := c.TenantShell(gangsResource, queueViewsResource)

	tenant.Omits(tenant.Shows("muster queues", "org nvidia.com/gpu", "8 0 - 12", "└─ team nvidia.com/gpu", "8 0 4 - 2 1 Open", "concern namespace"), "rival", "default")
	for _, seen := range []transcript{
		tenant.Shows("get queueviews -o yaml", "own: true", c.Namespace+"/job-next"),
		tenant.Shows("get gangs -o yaml", "QueueNotAllowed"),
		tenant.Shows("muster why job/next", "limit 12, used 8"),
		tenant.Shows("muster why queue/team -o wide", "runs 1 gang, and has 2 waiting", "guaranteed 4, so 4 is borrowed", "4 is left of its limit of 12",
			"1 gang for room under a limit", "1 gang that you may not see", "job-next, at position 2"),
		tenant.Fails("muster why queue/rival", `no queue "rival" concerns`),
		tenant.Fails("get queueviews -A", "Forbidden"),
	} {
		tenant.Omits(seen, "secret", "paper")
	}
	tenant.Shows("__complete muster why queue/t", "queue/team")
	c.AdminShell().Shows("muster why queue/team", "2 gangs for room under a limit", secret+"/job-paper, at position 1")
	c.TenantShell(gangsResource).Fails("muster queues", "you may not list Queues", "muster-viewer")
}

func TestKubectlSelectsGangsByLabelAndShowsWhatTheDefaultQueueUses(t *testing.T) {
	c := cluster(t, withAPIService(), nodes(1, gpus(8)))
	project := func(name string) func(*batchv1.Job) {
		return func(j *batchv1.Job) { j.Labels = map[string]string{"project": name} }
	}
	train := c.Job("train", gpus(4), withJob(project("vision")))
	c.Runs(train, 1)
	c.Runs(c.Pod("notebook", gpus(2), label("project", "speech")), 1)
	admin := c.AdminShell()

	admin.Omits(admin.Shows("muster gangs -l project=vision -o wide", "job-train", "project=vision"), "notebook")
	admin.Omits(admin.Shows("get gangs -l project!=vision", "pod-notebook"), "train")
	c.EditJob(train, project("speech"))
	admin.Shows("muster gangs -l project=speech", "job-train", "pod-notebook")
	admin.Shows("label pod notebook project=vision --overwrite")
	admin.Shows("muster gangs -l project=vision", "pod-notebook")
	admin.Fails("muster gangs -l a=b=c", `--selector is "a=b=c"`)
	admin.Shows("muster queues", "default nvidia.com/gpu", "6 0 - - 0 2 Open, no Queue object")
	admin.Shows("muster why queue/default", "Uses: 6 nvidia.com/gpu", "no limit and no guarantee")

	c.KillScheduler()
	admin.Omits(admin.Shows("muster gangs -l project=speech", "job-train", "is down"), "notebook")
}
