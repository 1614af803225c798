/*
 * move.h
 *		A table whose rows are on their way from one set of rules to another.
 *
 * A moving row is in two shards at once.  Queries see it where the table's own
 * rules put it, and pass over its twin, so that changing the rules switches all
 * rows at once.  The other rules are those of a draft; fdw/jobs/ does the work.
 */
#ifndef MS_MOVE_H
#define MS_MOVE_H

#include "fdw/options.h"
#include "routing/routing.h"

/* The option move_state. */
typedef enum MoveState
{
	MOVE_FROZEN,   /* rows are being copied, and writes are refused */
	MOVE_MIRRORED, /* rows are being copied, and writes go to both places */
	MOVE_SWITCHED, /* the new rules hold, and the originals are being deleted */
	MOVE_ABANDONED /* the old rules stay, and the copies are being deleted */
} MoveState;

/* One set of rules, with its shards numbered as those of Move.both are. */
typedef struct MoveSide
{
	const Routing *routing;
	int *to_both;	/* by its own position */
	int *from_both; /* -1 for a shard that it lacks */
} MoveSide;

typedef struct Move
{
	MoveState state;
	MoveSide from;
	MoveSide to;
	const MoveSide *active; /* one of those two: the table's own rules */
	const Routing *both;	/* has the shards of both sides, and no keys */
	Bitmapset *keys;		/* the attnums of both sides' sharding keys */
	bool hides_rows;		/* twins may lie in shards that queries read */
} Move;

#define STAYS (-1)

/* For EXPLAIN. */
#define WHILE_MOVING "the table is being resharded"

extern const OptionSpec ms_move_options[];

/* Fills in what a table's options say of drafts and moves. */
extern void ms_move_attach(Routing *routing, List *options);

/* The move between a table's rules and a draft's; raises if there can be none. */
extern Move *ms_move_read(const Routing *routing, Oid draft, MoveState state);

/* Raises if the table is a draft, which has rules but no rows. */
extern void ms_refuse_draft(const Routing *routing);

/* Raises if a move depends on the rules of this table or draft. */
extern void ms_refuse_moving(Oid relid);

/* In these, shards are those of Move.both, and rows have at least Move.keys. */

/* Is the row at its new place, and not at its old one? */
extern bool ms_is_copy(const Move *move, int shard, const Datum *values,
					   const bool *isnull);

/* Where the row is to be copied to, or STAYS.  Raises if it would be left behind. */
extern int ms_destination(const Move *move, int shard, const Datum *values,
						  const bool *isnull);

/* Must queries pass over this row of one of the table's own shards? */
extern bool ms_is_twin(const Routing *routing, int own_shard, const Datum *values,
					   const bool *isnull);

static inline bool
ms_hides_rows(const Routing *routing)
{
	return routing->move != NULL && routing->move->hides_rows;
}

#endif
