package index

// Tables counts the keys of each table that has any.
func (x *Index) Tables() map[string]int {
	counts := map[string]int{}
	for k := range x.scan(x.db, key{0}, key{0xff}) {
		counts[string(k[:1])]++
	}
	return counts
}
