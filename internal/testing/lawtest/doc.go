// Package lawtest holds the engine to its law: a job's output, applied in order, equals the answer of the same job
// run once over all its input, however the run was cut up or killed. It has only tests, and promises nothing to other
// modules.
//
// The model_* files are a naive interpreter that shares no code with the engine. The random_* files make up jobs,
// input, runs and edits from a seed. The rig_* files run the real engine between a receiver and a sink in memory.
// The life_* files step the engine and the model through the same batches, edits, resets and restores.
//
// WEIR_LAW_SEEDS=N tries N seeds in each random test. WEIR_LAW_FIRST=N starts from seed N, and WEIR_LAW_FIRST=fresh
// from a random one.
package lawtest
