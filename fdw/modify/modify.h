/*
 * modify.h
 *		INSERT, COPY, UPDATE, DELETE and TRUNCATE.
 */
#ifndef MS_MODIFY_H
#define MS_MODIFY_H

#include "foreign/fdwapi.h"

#include "fdw/convert.h"
#include "fdw/modify/outbox.h"

/* Names the column of a plan's rows that has the row for DELETE ... RETURNING. */
#define OLD_ROW "ms_old_row"

/* One statement's changes to one logical table, made a row at a time. */
typedef struct Modify
{
	ResultRelInfo *relation;
	EState *estate;
	LogicalTable *table;
	RemoteSession *session;
	Outbox *outbox;
	struct Mirror *mirror; /* set while the table is being resharded */
	MemoryContext row_memory;
	StringInfoData row;

	Bitmapset *assigned;	 /* the attnums that the statement names */
	List *checks;			 /* an ExprState for each CHECK constraint */
	bool has_before_trigger; /* for each row */
	bool immediate;			 /* someone may look at the table after each row */
	bool reads_back;		 /* and wants the row as it was stored */
	Reader *readers;		 /* by attnum - 1 */

	/* insert.c */
	bool skips_duplicates;
	const char **heads; /* by shard */
	List *waiting;		/* rows whose shards are not open yet */
	Size waiting_bytes;
	MemoryContext waiting_memory;

	/* keyed.c */
	AttrNumber identity_attno; /* these two are columns of the plan's rows */
	AttrNumber old_row_attno;
	Bitmapset *sharding_keys; /* those that an UPDATE may change */
	Bitmapset *may_leave; /* the shards from which rows are known to be able to move */
	struct Identities *identities;
} Modify;

/* modify.c */
extern void ms_add_modify_callbacks(FdwRoutine *routine);
extern void ms_check_updatable(Oid relid);

/* The attribute numbers of the sharding keys, even if the routing is unverified. */
extern Bitmapset *ms_sharding_keys(const Routing *routing);

/* Every shard of a broadcast table, and otherwise just this one. */
extern Bitmapset *ms_copies(const Routing *routing, int shard);

/* row.c */
extern void ms_prepare_checks(Modify *modify);
extern void ms_check_row(Modify *modify, TupleTableSlot *slot);
extern void ms_check_not_null(Relation rel, AttrNumber attnum);

/* Completes the key of a row that is about to be written, if it can be known. */
extern bool ms_complete_key(const Layout *layout, char **literals);

/* A condition on the key; literals go by the position of their StoredColumn. */
extern char *ms_key_condition(const Layout *layout, char *const *literals);

/* Sends the outbox, and fills the slot with the row as it was stored, if it was. */
extern void ms_return_row(Modify *modify, int shard, char **literals,
						  TupleTableSlot *slot);

/* insert.c; false if the row is known to have been skipped. */
extern bool ms_insert_row(Modify *modify, TupleTableSlot *slot,
						  TupleTableSlot *plan_slot);
extern void ms_admit_waiting_rows(Modify *modify);

/* keyed.c; false if the statement has changed the row before. */
extern void ms_begin_keyed(Modify *modify, const ModifyTableState *state);
extern bool ms_update_row(Modify *modify, TupleTableSlot *slot,
						  TupleTableSlot *plan_slot);
extern bool ms_delete_row(Modify *modify, TupleTableSlot *slot,
						  TupleTableSlot *plan_slot);

/* mirror.c; raises unless the table takes writes, and waits for the caller's turn. */
extern void ms_admit_writer(const Routing *routing, bool may_meet_twins);

/* These do nothing unless the table is being resharded. */
extern void ms_begin_mirror(Modify *modify);
extern bool ms_needs_twin(const Modify *modify, int shard, const TupleTableSlot *slot);
extern void ms_mirror_row(Modify *modify, int shard, char *const *literals);
extern void ms_flush_mirror(Modify *modify);
extern void ms_flush_mirror_if_full(Modify *modify);

/* next_id.c */
extern void ms_next_id_init(void);

/* whole.c */
extern void ms_add_whole_callbacks(FdwRoutine *routine);

#endif
