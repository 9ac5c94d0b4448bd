package browser

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
)

// The ratios are those of WCAG 2 at level AA: 4.5 for text, and 3 for graphics.
func TestColoursHaveContrastInBothThemes(t *testing.T) {
	d := startDashboard(t, serve(t, map[string]runtime.Object{"gangs": &visibilityv1alpha1.GangList{}}))
	page := newBrowser(t)
	for _, theme := range []string{"light", "dark"} {
		page.open(d.link+"&view=line&theme="+theme).shows("#line", "No gang is waiting.")
		faults := evaluate[[]string](page, `{
			const luminance = (name) => {
				document.body.style.outlineColor = 'var(--' + name + ')';
				const [r, g, b] = getComputedStyle(document.body).outlineColor.match(/\d+/g)
					.map((c) => c / 255).map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
				return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
			};
			const below = (least, inks, grounds) => inks.flatMap((ink) => grounds
				.filter((ground) => Math.max(luminance(ink) / luminance(ground), luminance(ground) / luminance(ink)) < least)
				.map((ground) => ink + ' on ' + ground));
			[
				...below(4.5, ['text', 'muted', 'accent', 'good', 'warn', 'bad'], ['page', 'surface', 'raised']),
				...below(3, ['reserved', 'stranded', 'other', ...[...Array(8).keys()].map((i) => 'queue-' + i)], ['surface']),
				...(luminance('page') < 0.5 === location.hash.includes('dark') ? [] : ['the theme is the other one']),
			];
		}`)
		if len(faults) > 0 {
			t.Errorf("%s: %q", theme, faults)
		}
	}
}
