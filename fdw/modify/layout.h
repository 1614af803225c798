/*
 * layout.h
 *		What a write must know of a physical table: its engine, columns and keys.
 *
 * A shard is opened before a transaction first writes to it.  From then on
 * MySQL's metadata lock keeps its layout, and its types, from changing.
 */
#ifndef MS_LAYOUT_H
#define MS_LAYOUT_H

#include "lib/stringinfo.h"

#include "fdw/table.h"

/* MySQL searches an IN list, but tries each branch of an OR on each row. */
#define MOST_SIMPLE_KEYS 1000
#define MOST_COMPOSITE_KEYS 50

typedef enum Spelling
{
	SPELL_NUMBER,
	SPELL_QUOTED, /* dates and the like, which need no escapes */
	SPELL_HEX
} Spelling;

typedef struct StoredColumn
{
	int position;
	const char *name;
	const char *quoted;
	const char *type;  /* as MySQL declares it */
	AttrNumber attnum; /* InvalidAttrNumber if the foreign table lacks it */

	bool not_null;
	bool has_default;
	bool auto_increment;
	bool generated;
	bool compares_loosely; /* different strings can be equal */
	int64 max_length;	   /* of a string, as MySQL counts */
	List *labels;		   /* of an ENUM or SET, in UTF-8 */

	/* For copying a value without interpreting it. */
	const char *fetch;
	Spelling spelling;
	const char *charset;
} StoredColumn;

/* Shared by the shards of a logical table that are defined alike. */
typedef struct Layout
{
	uint64 fingerprint;
	const char *unsafe_engine; /* NULL if it can roll back and prepare */
	List *columns;
	const StoredColumn **by_attnum; /* by attnum - 1 */
	List *key;						/* columns that tell rows apart; may be NIL */
	const char *loose_index;		/* a unique one that takes unequal rows for equal */
} Layout;

/* Those of a logical table's columns that MySQL is to have. */
extern Bitmapset *ms_stored_attnums(const LogicalTable *table);

/* Raises if one of the shards cannot be written safely. */
extern void ms_open_shards(RemoteSession *session, LogicalTable *table,
						   const Bitmapset *shards);

/* NULL unless the shard is open. */
extern const Layout *ms_layout(const LogicalTable *table, int shard);

/* What it had when it was last opened. */
extern const Layout *ms_last_layout(const LogicalTable *table, int shard);

/* ms_session_check_writes() for each of the shards. */
extern void ms_check_unwritten(RemoteSession *session, const LogicalTable *table,
							   const Bitmapset *shards, int flags);

/*
 * Raises if deleting from a shard would change other tables, by their foreign keys.
 * Returns all shards on the same servers that would pass.
 */
extern Bitmapset *ms_check_no_cascade(RemoteSession *session, const LogicalTable *table,
									  const Bitmapset *shards, const char *action);

/* The literal for what column->fetch gave, in a result's current row. */
extern char *ms_copied_literal(const StoredColumn *column, const RemoteResult *result,
							   int position);

/* A shard's name: as statements need it, and for messages. */
extern char *ms_shard_sql(const LogicalTable *table, int shard);
extern char *ms_shard_name(const LogicalTable *table, int shard);

/* Adds a statement for a shard to a batch. */
extern RemoteResult *ms_ask_shard(RemoteBatch *batch, const LogicalTable *table,
								  int shard, const char *sql);

#endif
