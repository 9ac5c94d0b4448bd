package operator

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"muster.dev/muster/plugins/internal/workload/annotation"
)

const (
	sparkAppName = "sparkoperator.k8s.io/app-name"
	sparkRole    = "spark-role"

	driver, executor = "driver", "executor"
)

// sparkEnded has the states in which no executor will be created, unless the application is submitted again.
var sparkEnded = []string{"COMPLETED", "FAILED", "SUSPENDING", "SUSPENDED"}

type storedSparkApplication struct {
	Spec   sparkSpec `json:"spec"`
	Status struct {
		Application struct {
			State string `json:"state"`
		} `json:"applicationState"`
		Executors map[string]string `json:"executorState"`
	} `json:"status"`
}

type sparkSpec struct {
	Suspend              bool              `json:"suspend"`
	Mode                 string            `json:"mode"`
	Type                 string            `json:"type"`
	Conf                 map[string]string `json:"sparkConf"`
	NodeSelector         map[string]string `json:"nodeSelector"`
	MemoryOverheadFactor string            `json:"memoryOverheadFactor"`
	Driver               sparkPod          `json:"driver"`
	Executor             struct {
		sparkPod
		Instances *int64 `json:"instances"`
	} `json:"executor"`
	Batch struct {
		Queue string `json:"queue"`
	} `json:"batchSchedulerOptions"`
	Dynamic struct {
		Enabled bool   `json:"enabled"`
		Initial *int64 `json:"initialExecutors"`
		Least   *int64 `json:"minExecutors"`
	} `json:"dynamicAllocation"`
}

type sparkPod struct {
	metadata
	Cores          *int64 `json:"cores"`
	CoreRequest    string `json:"coreRequest"`
	Memory         string `json:"memory"`
	MemoryOverhead string `json:"memoryOverhead"`
	GPU            struct {
		Name     corev1.ResourceName `json:"name"`
		Quantity int64               `json:"quantity"`
	} `json:"gpu"`
	Template       template            `json:"template"`
	NodeSelector   map[string]string   `json:"nodeSelector"`
	Affinity       *corev1.Affinity    `json:"affinity"`
	Tolerations    []corev1.Toleration `json:"tolerations"`
	Sidecars       []container         `json:"sidecars"`
	InitContainers []container         `json:"initContainers"`
	SchedulerName  string              `json:"schedulerName"`
	PriorityClass  string              `json:"priorityClassName"`
}

func readSparkApplication(o *Object, stored *storedSparkApplication) error {
	spec := &stored.Spec
	o.Stopped = spec.Suspend || slices.Contains(sparkEnded, stored.Status.Application.State)
	o.Queue, o.QueueField = spec.Batch.Queue, "spec.batchSchedulerOptions.queue"
	executors := spec.executors()
	executors.Template = spec.template(o, executor, &spec.Executor.sparkPod)
	if err := spec.size(executor, &spec.Executor.sparkPod, &executors.Template.Spec.Containers[0].Resources); err != nil {
		return err
	}
	// Spark goes on with fewer executors, and stops them all before its driver ends. So they are needed only to start.
	if slices.ContainsFunc(slices.Collect(maps.Values(stored.Status.Executors)), func(state string) bool { return state != "PENDING" }) {
		executors.Minimum = 0
	}
	// In the other modes the driver is no pod of its own.
	if cmp.Or(spec.Mode, "cluster") == "cluster" {
		o.Parts = []Part{{Role: driver, Size: 1, Minimum: 1, Leads: true, Template: spec.template(o, driver, &spec.Driver)}}
	}
	o.Parts = append(o.Parts, executors)
	return nil
}

// number prefers the field to the property, as the operator's arguments to spark-submit do.
func (s *sparkSpec) number(field *int64, property string, absent int) int {
	if n, err := strconv.ParseInt(strings.TrimSpace(s.Conf[property]), 10, 64); field == nil && err == nil {
		field = &n
	}
	return count(field, absent)
}

func (s *sparkSpec) enabled(property string) bool {
	return strings.EqualFold(strings.TrimSpace(s.Conf[property]), "true")
}

func (s *sparkSpec) executors() Part {
	part := Part{Role: executor, Later: true, Elastic: s.Dynamic.Enabled || s.enabled("spark.dynamicAllocation.enabled")}
	if !part.Elastic {
		part.Size = s.number(s.Executor.Instances, "spark.executor.instances", 1)
		part.Minimum = part.Size
		return part
	}
	part.Minimum = s.number(s.Dynamic.Least, "spark.dynamicAllocation.minExecutors", 0)
	part.Size = max(part.Minimum, s.number(s.Executor.Instances, "spark.executor.instances", 0),
		s.number(s.Dynamic.Initial, "spark.dynamicAllocation.initialExecutors", 0))
	return part
}

// template has Spark's own container first.
func (s *sparkSpec) template(o *Object, role string, pod *sparkPod) *corev1.PodTemplateSpec {
	read := pod.Template.read(labels.Merge(pod.Labels, labels.Set{sparkAppName: o.Name, sparkRole: role}))
	read.Annotations = labels.Merge(read.Annotations, pod.Annotations)
	spec := &read.Spec
	if len(spec.Containers) == 0 {
		spec.Containers = []corev1.Container{{Name: role}}
	}
	own := max(0, slices.IndexFunc(spec.Containers, func(c corev1.Container) bool { return c.Name == "spark-kubernetes-"+role }))
	spec.Containers[0], spec.Containers[own] = spec.Containers[own], spec.Containers[0]
	spec.Containers = append(spec.Containers, readContainers(pod.Sidecars)...)
	spec.InitContainers = append(spec.InitContainers, readContainers(pod.InitContainers)...)
	spec.NodeSelector = labels.Merge(labels.Merge(spec.NodeSelector, s.NodeSelector), pod.NodeSelector)
	spec.Affinity, spec.Tolerations = cmp.Or(pod.Affinity, spec.Affinity), slices.Concat(spec.Tolerations, pod.Tolerations)
	spec.SchedulerName = cmp.Or(pod.SchedulerName, s.Conf["spark.kubernetes."+role+".scheduler.name"], spec.SchedulerName)
	spec.RestartPolicy, spec.PriorityClassName = corev1.RestartPolicyNever, cmp.Or(pod.PriorityClass, spec.PriorityClassName)
	return read
}

// SizeDriver sets what Spark will ask for a SparkApplication's driver. Its Part lacks that, since a gang is never without that pod.
func SizeDriver(data []byte, resources *corev1.ResourceRequirements) error {
	var stored storedSparkApplication
	if err := utiljson.Unmarshal(data, &stored); err != nil {
		return err
	}
	return stored.Spec.size(driver, &stored.Spec.Driver, resources)
}

// size sets what Spark will ask for a pod of the role.
func (s *sparkSpec) size(role string, pod *sparkPod, resources *corev1.ResourceRequirements) error {
	cores := strconv.Itoa(s.number(pod.Cores, "spark."+role+".cores", 1))
	cpu, err := ParseQuantity(cmp.Or(pod.CoreRequest, s.Conf["spark.kubernetes."+role+".request.cores"], cores))
	if err != nil {
		return fmt.Errorf("spec.%s.coreRequest is %w", role, err)
	}
	memory, err := s.mebibytesOf(role, pod)
	if err != nil {
		return err
	}
	requests := corev1.ResourceList{}
	maps.Copy(requests, resources.Requests)
	requests[corev1.ResourceCPU], requests[corev1.ResourceMemory] = cpu, *resource.NewQuantity(memory<<20, resource.BinarySI)
	if pod.GPU.Name != "" && pod.GPU.Quantity > 0 {
		requests[pod.GPU.Name] = *resource.NewQuantity(pod.GPU.Quantity, resource.DecimalSI)
	}
	resources.Requests = requests
	return nil
}

// Spark's defaults for the memory beside the heap: a share of the heap, and at least some mebibytes.
const jvmOverhead, otherOverhead, leastOverhead = 0.1, 0.4, 384

func (s *sparkSpec) mebibytesOf(role string, pod *sparkPod) (total int64, err error) {
	whose := map[string]string{driver: "driver's", executor: "executors'"}[role]
	size := func(name, text string) int64 {
		n, parsed := mebibytes(text)
		if !parsed {
			err = fmt.Errorf("the %s %s is %s, which must be a size such as 512m or 4g", whose, name, annotation.Quoted(text))
		}
		return n
	}
	heap := size("memory", cmp.Or(pod.Memory, s.Conf["spark."+role+".memory"], "1g"))
	if stated := cmp.Or(pod.MemoryOverhead, s.Conf["spark."+role+".memoryOverhead"]); stated != "" {
		total = heap + size("memoryOverhead", stated)
	} else {
		total = heap + max(leastOverhead, int64(float64(heap)*s.overheadFactor(role)))
	}
	if role == driver {
		return total, err
	}
	if s.Type == "Python" {
		total += size("spark.executor.pyspark.memory", cmp.Or(s.Conf["spark.executor.pyspark.memory"], "0"))
	}
	if s.enabled("spark.memory.offHeap.enabled") {
		total += size("spark.memory.offHeap.size", inBytes(cmp.Or(s.Conf["spark.memory.offHeap.size"], "0")))
	}
	return total, err
}

func (s *sparkSpec) overheadFactor(role string) float64 {
	text := cmp.Or(s.Conf["spark."+role+".memoryOverheadFactor"], s.MemoryOverheadFactor, s.Conf["spark.kubernetes.memoryOverheadFactor"])
	if factor, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil && factor >= 0 && factor <= 100 {
		return factor
	}
	if s.Type == "Python" || s.Type == "R" {
		return otherOverhead
	}
	return jvmOverhead
}

var javaSize = regexp.MustCompile(`^([0-9]{1,15})(b|[kmgt]b?)?$`)

// mostMebibytes is more than a pod may request.
const mostMebibytes = 1 << 30

// mebibytes reads a size as the JVM writes them. A bare number is in mebibytes.
func mebibytes(text string) (int64, bool) {
	match := javaSize.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return 0, false
	}
	n, _ := strconv.ParseInt(match[1], 10, 64) // Fifteen digits fit.
	shift := 10 * (strings.IndexByte("bkmgt", cmp.Or(match[2], "m")[0]) - 2)
	if shift < 0 {
		return min(n>>-shift, mostMebibytes), true
	}
	return min(min(n, mostMebibytes)<<shift, mostMebibytes), true
}

// inBytes is for the one property whose bare numbers are bytes.
func inBytes(text string) string {
	if _, err := strconv.ParseUint(text, 10, 64); err == nil {
		return text + "b"
	}
	return text
}

func sparkMember(pod *corev1.Pod) Member {
	role := annotation.RoleName(pod.Labels[sparkRole])
	member := Member{Object: pod.Labels[sparkAppName], Role: role, Leads: role == driver, Index: NoIndex}
	if member.Object != "" && (role == driver || role == executor) {
		member.Kind = SparkApplication
	}
	return member
}
