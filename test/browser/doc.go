// Package browser tests kubectl muster dashboard in headless Chromium, which has to be on the PATH. `make test-browser` runs it.
package browser
