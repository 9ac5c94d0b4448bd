.PHONY: test-browser

test-browser: build ## Test the dashboard in headless Chromium, which has to be on the PATH
	go test -count 1 -timeout 15m ./test/browser
