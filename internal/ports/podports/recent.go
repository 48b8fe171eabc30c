package podports

import (
	"hash/maphash"
	"slices"
	"sync/atomic"
)

// This file remembers the records that were read last. One bind has a dozen rules read the same record, and JSON is slow.

// maxRecentLen keeps the memory for these records to about a mebibyte.
const maxRecentLen = 512

type parsedRecord struct {
	text   string
	record Record
}

// recentRecords has sound records by the hash of their text. Each gives way to the next that lands on its place.
var (
	recentRecords [1024]atomic.Pointer[parsedRecord]
	recentSeed    = maphash.MakeSeed()
)

// parseRecent is ParseRecord.
func parseRecent(text string) (Record, error) {
	if len(text) > maxRecentLen {
		return ParseRecord(text)
	}
	place := &recentRecords[maphash.String(recentSeed, text)%uint64(len(recentRecords))]
	parsed := place.Load()
	if parsed == nil || parsed.text != text {
		record, err := ParseRecord(text)
		if err != nil {
			return record, err
		}
		parsed = &parsedRecord{text, record}
		place.Store(parsed)
	}
	record := parsed.record
	record.Ports = slices.Clone(record.Ports) // the caller may change them
	return record, nil
}
