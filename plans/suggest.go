package plans

import (
	"strconv"
	"strings"
)

// nearest returns the known name that the text is most likely a misspelling of, or "".
func nearest(text string, known []string) string {
	if len(text) > MaxNameBytes {
		return ""
	}
	best, least := "", 3
	text = simplify(text)
	for _, name := range known {
		simple := simplify(name)
		if max(len(text)-len(simple), len(simple)-len(text)) >= least {
			continue
		}
		if d := editDistance(text, simple); d < least && d <= max(len(text), len(simple))/3 {
			best, least = name, d
		}
	}
	return best
}

// simplify drops what separates keyFrom, key-from and key_from.
func simplify(name string) string {
	return strings.ReplaceAll(strings.ReplaceAll(lower(strings.TrimSpace(name)), "_", ""), "-", "")
}

// editDistance counts insertions, deletions, replacements and swaps of neighbours.
func editDistance(a, b string) int {
	older, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range last {
		last[j] = j
	}
	for i := range len(a) {
		row[0] = i + 1
		for j := range len(b) {
			replace := last[j]
			if a[i] != b[j] {
				replace++
			}
			row[j+1] = min(replace, last[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
		older, last, row = last, row, older
	}
	return last[len(b)]
}

func didYouMean(name string) string { return "did you mean " + strconv.Quote(name) + "?" }

// oneOf lists choices as `"a", "b" or "c"`.
func oneOf(choices []string) string {
	const most = 20
	text := ""
	for i, choice := range choices {
		switch {
		case i == most:
			return text + " or another"
		case i > 0 && i == len(choices)-1:
			text += " or "
		case i > 0:
			text += ", "
		}
		text += strconv.Quote(choice)
	}
	return text
}
