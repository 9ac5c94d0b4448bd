// Package links checks the links between the documentation's pages. test/e2e runs their examples.
package links
