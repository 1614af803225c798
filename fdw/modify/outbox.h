/*
 * outbox.h
 *		Gathers changes into few statements for each shard, and sends them.
 *
 * Each shard gets its changes in the order in which they were added.  While
 * the shards work on one load, the caller fills the next.
 */
#ifndef MS_OUTBOX_H
#define MS_OUTBOX_H

#include "fdw/modify/layout.h"

/* What a statement's count of affected rows may be. */
typedef enum Tally
{
	TALLY_ANY,
	TALLY_EACH,			 /* one for each item */
	TALLY_BUT_DUPLICATES /* likewise, less those that INSERT IGNORE found there */
} Tally;

/* A statement around a list of items. */
typedef struct Frame
{
	const char *head;
	const char *separator;
	const char *tail;
	int max_items;
	Tally tally;
} Frame;

typedef struct Outbox
{
	RemoteSession *session;
	LogicalTable *table;
	struct Load *filling;
	struct Load *flying;
	Size bytes_per_shard; /* that make the next load full */
	MemoryContext memory;

	/* Of the statements that have ended; a broadcast table's rows count once. */
	uint64 affected;
	uint64 skipped;
} Outbox;

extern Outbox *ms_outbox_create(RemoteSession *session, LogicalTable *table);

/* Copies what it keeps.  An item joins the shard's last statement if the heads agree.
 */
extern void ms_outbox_add(Outbox *outbox, int shard, const Frame *frame,
						  const char *item, int length);
extern void ms_outbox_add_statement(Outbox *outbox, int shard, const char *sql);

extern void ms_outbox_send_if_full(Outbox *outbox);

/* Sends all, and waits for it. */
extern void ms_outbox_flush(Outbox *outbox);

/* Likewise, with a query behind it, whose batch the caller is to close. */
extern RemoteBatch *ms_outbox_flush_and_ask(Outbox *outbox, int shard, const char *sql,
											RemoteResult **answer);

#endif
