// Package layers holds the test that imports point one way. It carries no promise to other modules.
package layers
