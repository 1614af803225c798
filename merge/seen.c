/*
 * seen.c
 *		Drops repeats from a stream of integers, as far as memory allows.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "merge/seen.h"

typedef struct SeenValue
{
	Datum value;
	char status;
} SeenValue;

/* Fibonacci hashing spreads runs of ids evenly, in one multiplication. */
#define SH_HASH_KEY(table, key)                                                        \
	((uint32) (((uint64) (key) * UINT64CONST(0x9e3779b97f4a7c15)) >> 32))
#define SH_PREFIX seen
#define SH_ELEMENT_TYPE SeenValue
#define SH_KEY_TYPE Datum
#define SH_KEY value
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

SeenValues *
ms_seen_create(void)
{
	return seen_create(CurrentMemoryContext, 256, NULL);
}

bool
ms_seen_before(SeenValues *seen, Datum value)
{
	bool found;

	/* A table doubles when it grows, which must leave it within the limit. */
	if (seen->members >= seen->grow_threshold &&
		2 * seen->size * sizeof(SeenValue) > get_hash_memory_limit())
		return seen_lookup(seen, value) != NULL;
	seen_insert(seen, value, &found);
	return found;
}
