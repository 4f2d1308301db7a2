package verify

import (
	"context"
	"slices"

	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/tabletopic/internal/scan"
)

// fine is the kind of an offset that is as it should be.
const fine api.FindingKind = ""

// walker goes through a window's records and the offsets that landed, side by side.
type walker struct {
	*verifier
	*window
	chunk Chunk
	// at is the first offset that is not yet judged.
	at int64
	// suspects are the damaged files that may hold some of the window.
	suspects []*scan.File
}

func (v *verifier) walk(ctx context.Context, window *window) (err error) {
	w := &walker{verifier: v, window: window, at: window.Base}
	w.suspects = slices.DeleteFunc(slices.Clone(v.damaged), func(f *scan.File) bool { return !f.MayHold(window.Span) })
	landed := w.landed.Iterator()
	// upTo judges the offsets before end, none of which the stream has a record for.
	upTo := func(end int64) {
		for landed.HasNext() && int64(landed.PeekNext()) < end {
			offset := int64(landed.Next())
			w.gap(offset)
			w.note(offset, w.judgeRow(offset, nil))
		}
		w.gap(end)
	}
	for w.at < w.End {
		v.Progress(api.Progress{Stage: "comparing with the stream", Done: v.walked + w.at - w.Base, Total: v.toWalk})
		if w.chunk, err = v.Read(ctx, w.Partition, w.at, w.End); err != nil {
			return err
		}
		if w.chunk.Unreadable {
			v.found.addRange(api.Unreadable, api.Range{Partition: w.Partition, From: max(w.at, w.chunk.Held), To: w.chunk.End - 1})
		}
		for i := range w.chunk.Records {
			r := &w.chunk.Records[i]
			if upTo(r.Offset); landed.HasNext() && int64(landed.PeekNext()) == r.Offset {
				landed.Next()
				w.note(r.Offset, w.judgeRow(r.Offset, r))
			} else {
				w.note(r.Offset, w.judgeAbsent(r))
			}
		}
		upTo(w.chunk.End)
	}
	v.walked += w.End - w.Base
	return nil
}

func (w *walker) note(offset int64, kind api.FindingKind) {
	w.found.add(kind, w.Partition, offset)
	if w.at = offset + 1; kind != api.Unexpected {
		w.accounted++
	}
}

// judgeRow judges an offset that landed. r is nil if the stream has no such record.
func (w *walker) judgeRow(offset int64, r *Record) api.FindingKind {
	dead := w.dead.Contains(uint64(offset))
	w.leading[w.Partition] = w.leading[w.Partition] && dead
	switch {
	case w.twice.Contains(uint64(offset)):
		return api.Duplicated
	case r == nil && !w.chunk.Unreadable && offset >= max(w.chunk.Held, w.chunk.Clean):
		return api.Unexpected
	case dead:
		return fine
	case r != nil && r.Deletes:
		return api.Unexpected
	case w.superseded.Contains(uint64(offset)):
		return api.Stale
	}
	return fine
}

// judgeAbsent judges a record that is in neither table.
func (w *walker) judgeAbsent(r *Record) api.FindingKind {
	if offset := uint64(r.Offset); r.Deletes || w.superseded.Contains(offset) || w.doubtful.Contains(offset) {
		return api.Superseded
	}
	if w.suspect(r.Offset, r.Offset+1) {
		return api.Lost
	}
	// Nothing says which of the two tables it was in.
	if expired := max(w.Main.Expired, w.Dead.Expired); expired != 0 && r.Timestamp < expired {
		return api.Expired
	}
	if edited := max(w.Main.Edited, w.Dead.Edited); edited != 0 && r.Arrived <= edited {
		return api.Removed
	}
	return api.Lost
}

func (w *walker) suspect(base, end int64) bool {
	return slices.ContainsFunc(w.suspects, func(f *scan.File) bool { return f.MayHold(scan.Span{Partition: w.Partition, Base: base, End: end}) })
}

// gap passes the offsets before end, which are neither rows nor records. Where
// the stream is whole, they are markers and aborted records. Elsewhere they may
// have been rows, which conclude decides.
func (w *walker) gap(end int64) {
	base, known := w.at, max(w.chunk.Held, w.chunk.Clean)
	if w.at = end; !w.chunk.Unreadable {
		end = min(end, known)
	}
	if base >= end {
		return
	}
	kind := api.Lost
	switch {
	case w.suspect(base, end):
	case w.Key != nil && base >= w.chunk.Held && !w.chunk.Unreadable:
		kind = api.Superseded // compaction takes nothing else
	case w.Main.Expired != 0 && w.leading[w.Partition]:
		kind = api.Expired
	case w.Key != nil || max(w.Main.Expired, w.Dead.Expired) != 0:
		kind = api.Unproven
	case max(w.Main.Edited, w.Dead.Edited) != 0:
		kind = api.Removed
	}
	w.gaps.addRange(kind, api.Range{Partition: w.Partition, From: base, To: end - 1, Inexact: true})
}

func (v *verifier) conclude() {
	// If as many records are accounted for as ever landed, the gaps held none.
	if v.Key != nil || v.accounted < v.Landed {
		v.found.join(&v.gaps)
	}
	r := v.report
	r.Findings, r.Verdict = v.found.list(), api.Agrees
	has := func(kinds ...api.FindingKind) bool {
		return slices.ContainsFunc(r.Findings, func(f api.Finding) bool { return slices.Contains(kinds, f.Kind) })
	}
	switch {
	// A rollback brings stale rows back. Nothing else excuses them.
	case len(r.DamagedFiles) > 0 || has(api.Lost, api.Duplicated, api.Unexpected, api.Unreadable) || has(api.Stale) && v.Main.Edited == 0:
		r.Verdict = api.Damaged
	case has(api.Removed, api.Stale):
		r.Verdict = api.Edited
	}
}
