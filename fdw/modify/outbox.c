/*
 * outbox.c
 *		Gathers changes into few statements for each shard, and sends them.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/memutils.h"

#include "fdw/compat.h"
#include "fdw/modify/outbox.h"

/*
 * A load is sent once it has enough for each shard in it, within bounds.  The
 * first loads are smaller, since the shards are idle until they come.
 */
#define FIRST_BYTES_PER_SHARD ((Size) 16 * 1024)
#define MOST_BYTES_PER_SHARD ((Size) 128 * 1024)
#define SMALLEST_LOAD ((Size) 256 * 1024)
#define LARGEST_LOAD ((Size) 16 * 1024 * 1024)

/* What a statement takes up besides its text, here and in its batch. */
#define LETTER_OVERHEAD 256

#define ER_DUP_ENTRY "1062"

/* One statement. */
typedef struct Letter
{
	int shard;
	StringInfoData sql;
	int head_length;
	const char *tail;
	Tally tally;
	int items;
	int room; /* the longest that it may get */
	RemoteResult *result;
	RemoteResult *warnings;
} Letter;

/* The statements that travel together. */
typedef struct Load
{
	MemoryContext memory;
	List *letters;
	Letter **last; /* by shard */
	int nshards;
	Size bytes;
	RemoteBatch *batch;
} Load;

Outbox *
ms_outbox_create(RemoteSession *session, LogicalTable *table)
{
	Outbox *outbox = palloc(sizeof(Outbox));

	*outbox = (Outbox){.session = session,
					   .table = table,
					   .bytes_per_shard = FIRST_BYTES_PER_SHARD,
					   .memory = CurrentMemoryContext};
	return outbox;
}

static Load *
load_to_fill(Outbox *outbox)
{
	if (outbox->filling == NULL)
	{
		MemoryContext memory = AllocSetContextCreate(
			outbox->memory, "mysql_shard_fdw changes", ALLOCSET_DEFAULT_SIZES);
		Load *load = MemoryContextAllocZero(memory, sizeof(Load));

		load->memory = memory;
		load->last = MemoryContextAllocZero(memory, outbox->table->routing->nshards *
														sizeof(Letter *));
		outbox->filling = load;
	}
	return outbox->filling;
}

static Letter *
begin_letter(Outbox *outbox, int shard, const Frame *frame, int length)
{
	Load *load = outbox->filling;
	MemoryContext caller = MemoryContextSwitchTo(load->memory);
	Letter *letter = palloc(sizeof(Letter));
	int head_length = (int) strlen(frame->head);
	int tail_length = (int) strlen(frame->tail);

	*letter = (Letter){.shard = shard,
					   .head_length = head_length,
					   .tail = pstrdup(frame->tail),
					   .tally = frame->tally};
	letter->room = ms_session_max_statement(outbox->session,
											outbox->table->routing->shards[shard].db) -
				   tail_length;

	/* Many a statement has only one item, so it starts no larger than that. */
	letter->sql.maxlen = head_length + length + tail_length + 1;
	letter->sql.data = palloc(letter->sql.maxlen);
	appendBinaryStringInfo(&letter->sql, frame->head, head_length);

	load->letters = lappend(load->letters, letter);
	load->nshards += load->last[shard] == NULL;
	load->last[shard] = letter;
	load->bytes += head_length + LETTER_OVERHEAD;
	MemoryContextSwitchTo(caller);
	return letter;
}

static bool
has_room(const Letter *letter, const Frame *frame, int length)
{
	return letter != NULL && letter->items < frame->max_items &&
		   (Size) letter->sql.len + strlen(frame->separator) + length <= letter->room &&
		   strncmp(letter->sql.data, frame->head, letter->head_length) == 0 &&
		   frame->head[letter->head_length] == '\0';
}

void
ms_outbox_add(Outbox *outbox, int shard, const Frame *frame, const char *item,
			  int length)
{
	Load *load = load_to_fill(outbox);
	Letter *letter = load->last[shard];

	if (has_room(letter, frame, length))
		appendStringInfoString(&letter->sql, frame->separator);
	else
		letter = begin_letter(outbox, shard, frame, length);
	appendBinaryStringInfo(&letter->sql, item, length);
	letter->items++;
	load->bytes += length;
}

void
ms_outbox_add_statement(Outbox *outbox, int shard, const char *sql)
{
	const Frame frame = {sql, "", "", 1, TALLY_ANY};

	ms_outbox_add(outbox, shard, &frame, "", 0);
}

/* INSERT IGNORE makes warnings of all errors; only duplicates may be passed over. */
static void
check_only_duplicates(const Outbox *outbox, const Letter *letter)
{
	RemoteResult *warnings = letter->warnings;

	while (ms_result_next(warnings))
	{
		if (strcmp(warnings->values[1], ER_DUP_ENTRY) != 0)
			ms_raise_warning(letter->result,
							 (int) strtol(warnings->values[1], NULL, 10),
							 warnings->values[2]);
	}
	if (warnings->rows < letter->result->warnings ||
		warnings->rows + letter->result->affected_rows != letter->items)
		ereport(ERROR, errcode(ERRCODE_FDW_ERROR),
				errmsg("shard %s did not account for the rows that it skipped",
					   ms_shard_name(outbox->table, letter->shard)),
				errhint("Set max_error_count to at least 1024 in MySQL."));
}

static void
check_letter(Outbox *outbox, const Letter *letter)
{
	uint64 affected = letter->result->affected_rows;

	if (letter->tally == TALLY_BUT_DUPLICATES)
		check_only_duplicates(outbox, letter);
	else if (letter->tally == TALLY_EACH && affected != letter->items)
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
				errmsg("shard %s changed " UINT64_FORMAT " rows instead of %d",
					   ms_shard_name(outbox->table, letter->shard), affected,
					   letter->items),
				errdetail("A trigger or function has changed the same rows, or the "
						  "copies of a broadcast table differ."));

	if (outbox->table->routing->broadcast && letter->shard > 0)
		return;
	outbox->affected += affected;
	if (letter->tally == TALLY_BUT_DUPLICATES)
		outbox->skipped += letter->items - affected;
}

static void
post(Outbox *outbox, RemoteBatch *batch, List *letters)
{
	foreach_ptr(Letter, letter, letters)
	{
		ms_session_note_write(outbox->session,
							  &outbox->table->routing->shards[letter->shard]);
		appendStringInfoString(&letter->sql, letter->tail);
		letter->result =
			ms_ask_shard(batch, outbox->table, letter->shard, letter->sql.data);
		if (letter->tally == TALLY_BUT_DUPLICATES)
			letter->warnings =
				ms_ask_shard(batch, outbox->table, letter->shard, "SHOW WARNINGS");
	}
}

static void
collect(Outbox *outbox, RemoteBatch *batch, List *letters)
{
	ms_batch_finish(batch);
	foreach_ptr(Letter, letter, letters)
		check_letter(outbox, letter);
}

static void
land(Outbox *outbox)
{
	Load *load = outbox->flying;

	if (load == NULL)
		return;
	collect(outbox, load->batch, load->letters);
	ms_batch_close(load->batch);
	MemoryContextDelete(load->memory);
	outbox->flying = NULL;
}

/* Writers queue at a broadcast table's first copy, or they would deadlock. */
static void
write_first_copy(Outbox *outbox, Load *load)
{
	RemoteBatch *batch = ms_batch_create(outbox->session);
	List *first = NIL;
	List *others = NIL;

	foreach_ptr(Letter, letter, load->letters)
	{
		if (letter->shard == 0)
			first = lappend(first, letter);
		else
			others = lappend(others, letter);
	}
	post(outbox, batch, first);
	ms_batch_send(batch, BATCH_WRITE);
	collect(outbox, batch, first);
	ms_batch_close(batch);
	load->letters = others;
}

/* Leaves the batch to be sent. */
static Load *
take_off(Outbox *outbox)
{
	Load *load = load_to_fill(outbox);
	MemoryContext caller = MemoryContextSwitchTo(load->memory);

	land(outbox);
	if (outbox->table->routing->broadcast)
		write_first_copy(outbox, load);
	load->batch = ms_batch_create(outbox->session);
	post(outbox, load->batch, load->letters);
	outbox->flying = load;
	outbox->filling = NULL;
	MemoryContextSwitchTo(caller);
	return load;
}

void
ms_outbox_send_if_full(Outbox *outbox)
{
	const Load *load = outbox->filling;

	if (load == NULL || load->bytes < SMALLEST_LOAD ||
		load->bytes < Min(load->nshards * outbox->bytes_per_shard, LARGEST_LOAD))
		return;
	ms_batch_send(take_off(outbox)->batch, BATCH_WRITE);
	outbox->bytes_per_shard = Min(2 * outbox->bytes_per_shard, MOST_BYTES_PER_SHARD);
}

void
ms_outbox_flush(Outbox *outbox)
{
	if (outbox->filling != NULL)
		ms_batch_send(take_off(outbox)->batch, BATCH_WRITE);
	land(outbox);
}

RemoteBatch *
ms_outbox_flush_and_ask(Outbox *outbox, int shard, const char *sql,
						RemoteResult **answer)
{
	Load *load = take_off(outbox);
	RemoteBatch *batch = load->batch;

	*answer = ms_ask_shard(batch, outbox->table, shard, sql);
	ms_batch_send(batch, BATCH_WRITE);
	collect(outbox, batch, load->letters);
	MemoryContextSetParent(load->memory, CurrentMemoryContext);
	outbox->flying = NULL;
	return batch;
}
