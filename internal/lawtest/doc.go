// Package lawtest holds the engine to its law: a job's output, applied in order, equals the answer of the same job
// run once over all its input, however the run was cut up or killed. It has only tests, and promises nothing to other
// modules.
//
// The model_* files are a naive interpreter that shares no code with the engine. The random_* files make up jobs,
// input and runs from a seed. The rig_* files run the real engine between a receiver and a sink in memory.
//
// WEIR_LAW_SEEDS=N tries N seeds in each random test, and WEIR_LAW_FIRST=N starts from seed N.
package lawtest
