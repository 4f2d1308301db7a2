/*
 * A model of the WAL's safety: one writer, three nodes, up to two ledgers, and
 * a recovery that may begin at any moment, even while the writer lives on.
 *
 * Nodes may be killed (losing what they had not synced) any number of times,
 * and one disk may be lost: wiped, or silently cut short during a kill. The
 * writer may never learn whether its second ledger was opened.
 *
 * What must hold, from the moment recovery decides and for ever after:
 * every entry that the writer acknowledges is among those that recovery kept.
 * And once every node has answered, recovery can decide.
 *
 * Flushes are left out: they only shorten what recovery must find. The seeded
 * simulation in internal/rules covers them, on the real code.
 *
 * Each BUG_ macro breaks one rule. model_test.go checks that Spin finds each.
 */

#define NODES   3
#define QUORUM  2
#define ENTRIES 2
#define AT(ledger, node) ((ledger) * NODES + (node))
#define MAX(a, b) ((a) > (b) -> (a) : (b))

/* etcd */
byte listed = 1;        /* how many ledgers it lists */
byte first;             /* the first entry of ledger 1; ledger 0 starts at 0 */
bool fenced;

/* Nodes. A run is [the ledger's first entry, end). */
byte end[2 * NODES];    /* synced; 0 for nothing */
bool cut[2];            /* node 0 lost entries in a kill since the ledger's opening began */
bool sealed[NODES];
bool wiped;             /* node 0 */
bool diskLost;

/* The writer */
mtype = { ONE, OPENING, TWO };
mtype phase = ONE;
byte heard[2 * NODES];  /* the syncs that it has heard of */
byte acked;

/* Recovery */
mtype = { SILENT, EXACT, BOUND, GONE };
mtype word[NODES] = SILENT;     /* about the last ledger */
byte longest[2];
bool decided;
byte kept;

#define COUNT(w) ((word[0] == w) + (word[1] == w) + (word[2] == w))
#define HAS(l, n) (heard[AT(l, n)] > acked)
#ifdef BUG_ACK_AT_ONE
#define REACHED(l) (HAS(l, 0) || HAS(l, 1) || HAS(l, 2))
#else
#define REACHED(l) (HAS(l, 0) + HAS(l, 1) + HAS(l, 2) >= QUORUM)
#endif

/* rules.Agreed */
#if defined(BUG_OPENING_IGNORES_NEW)
#define AGREED (phase == TWO -> REACHED(1) : REACHED(0))
#elif defined(BUG_OPENING_IGNORES_OLD)
#define AGREED (phase == ONE -> REACHED(0) : REACHED(1))
#else
#define AGREED ((phase == TWO || REACHED(0)) && (phase == ONE || REACHED(1)))
#endif

/* rules.Recover */
#ifdef BUG_DECIDE_AT_ONE
#define ENOUGH_EXACT (COUNT(EXACT) >= 1)
#else
#define ENOUGH_EXACT (COUNT(EXACT) > NODES - QUORUM)
#endif
#define DECIDABLE ((listed == 1 || longest[0] >= first) && \
	(ENOUGH_EXACT || (COUNT(SILENT) == 0 && COUNT(GONE) < QUORUM)))

/*
 * The node syncs the next entry of a ledger. A late or lost answer needs no
 * step of its own: the writer may take any time to act on one.
 */
#define TAKES(l, n, from) (!sealed[n] && !(n == 0 && wiped) && MAX(end[AT(l, n)], from) < ENTRIES)
inline store(l, n, from) {
#ifdef BUG_ANSWER_BEFORE_SYNC
	heard[AT(l, n)] = MAX(end[AT(l, n)], from) + 1;
	if
	:: skip         /* killed first */
	:: end[AT(l, n)] = MAX(end[AT(l, n)], from) + 1
	fi
#else
	end[AT(l, n)] = MAX(end[AT(l, n)], from) + 1;
	heard[AT(l, n)] = end[AT(l, n)]
#endif
}

proctype node(byte n) {
end_serving:
	do
	:: atomic { phase != TWO && TAKES(0, n, 0) -> store(0, n, 0) }
	:: atomic { phase != ONE && TAKES(1, n, first) -> store(1, n, first) }
#ifdef BUG_SEAL_FORGOTTEN
	:: sealed[n] = false
#endif
	/* The nodes are alike, so the disk that is lost may as well be node 0's. */
	:: atomic { n == 0 && !diskLost ->
		diskLost = true;
		end[AT(0, n)] = 0;
		end[AT(1, n)] = 0;
		if
		:: wiped = true; sealed[n] = false
		:: cut[0] = true; cut[1] = (phase != ONE)
		fi }

	/* Recovery's seal arrives. A kill shows only in the node's word. */
	:: atomic { fenced && !decided && word[n] == SILENT ->
#ifndef BUG_NO_SEAL
		sealed[n] = true;
#endif
		longest[0] = MAX(longest[0], end[AT(0, n)]);
		longest[1] = MAX(longest[1], end[AT(1, n)]);
		if
		:: n == 0 && wiped ->
#ifdef BUG_WIPED_HAS_NOTHING
			word[n] = EXACT
#else
			word[n] = GONE
#endif
		:: else ->
			if
			:: word[n] = BOUND
#ifdef BUG_UNCLEAN_IS_EXACT
			:: word[n] = EXACT
#else
			:: n != 0 || !cut[listed - 1] -> word[n] = EXACT
#endif
			fi
		fi;
		assert(COUNT(SILENT) > 0 || DECIDABLE) }
	od
}

proctype writer() {
end_writing:
	do
	:: d_step { AGREED -> acked++; assert(!decided || acked <= kept) }
	:: d_step { phase == ONE -> phase = OPENING; first = acked }
	/* etcd applies the transaction; the writer hears of it later, or never. */
	:: d_step { phase == OPENING && listed == 1 && !fenced -> listed = 2 }
	:: d_step { phase == OPENING && listed == 2 -> phase = TWO }
	od
}

proctype recovery() {
	fenced = true;
end_waiting:
	d_step { DECIDABLE ->
		decided = true;
		kept = (listed == 1 -> longest[0] : MAX(first, longest[1]));
		assert(acked <= kept);
		/* Forget what no longer matters, so that states fall together. */
		longest[0] = 0; longest[1] = 0;
		word[0] = SILENT; word[1] = SILENT; word[2] = SILENT }
}

init {
	atomic {
		run node(0); run node(1); run node(2);
		run writer();
		run recovery()
	}
}
