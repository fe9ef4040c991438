// Package node is one process of a cluster: the jobs that it takes, coordinates and works on. It carries no promise to
// other modules.
package node
