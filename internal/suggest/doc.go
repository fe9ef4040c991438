// Package suggest finds the name that a user may have meant.
package suggest
