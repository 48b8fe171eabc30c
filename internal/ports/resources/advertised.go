package resources

// ManyPools is the most pools whose resources are all advertised. Each pool makes every
// Node larger, so with more of them a resource is advertised only once a pod requests it.
const ManyPools = 20
