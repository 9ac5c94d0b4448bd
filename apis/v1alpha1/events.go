package v1alpha1

import "fmt"

// PreemptedEvent is the reason of the event on each evicted pod, and on its gang's owner.
const PreemptedEvent = "Preempted"

// ExpeditedEvent is the reason of the event on the owner of a gang that a Queue has moved to the front.
const ExpeditedEvent = "Expedited"

// PreemptedEventPrefix starts the message of the owner's event. One owner may have several gangs.
func PreemptedEventPrefix(gang string) string { return fmt.Sprintf("gang %q ", gang) }
