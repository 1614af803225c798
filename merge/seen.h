/*
 * seen.h
 *		Drops repeats from a stream of integers, as far as memory allows.
 *
 * Every shard returns its own distinct values.  Dropping most repeats as they
 * arrive is far cheaper than sorting them for count(DISTINCT).
 */
#ifndef MS_SEEN_H
#define MS_SEEN_H

typedef struct seen_hash SeenValues;

/* Lives in the current memory context. */
extern SeenValues *ms_seen_create(void);

/* True only for a value that was passed before; may be false for one, too. */
extern bool ms_seen_before(SeenValues *seen, Datum value);

#endif
