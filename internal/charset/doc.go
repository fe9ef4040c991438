// Package charset finds text encodings by their labels.
package charset
