/*
 * binlog.h
 *		Takes apart the events of MySQL's and MariaDB's binary logs.
 *
 * Nothing here raises, or trusts its input.
 */
#ifndef MS_CAPTURE_BINLOG_H
#define MS_CAPTURE_BINLOG_H

#include "fdw/capture/bytes.h"

#define BINLOG_MAX_COLUMNS 4096

typedef enum EventKind
{
	EVENT_IRRELEVANT,
	EVENT_UNKNOWN, /* might have changed anything */
	EVENT_ROTATE,
	EVENT_STOP, /* the server was shut down */
	EVENT_FORMAT,
	EVENT_BEGIN, /* the first of any transaction or lone statement */
	EVENT_COMMIT,
	EVENT_STATEMENT,
	EVENT_TABLE_MAP,
	EVENT_INSERT,
	EVENT_UPDATE,
	EVENT_DELETE,
	EVENT_XA_PREPARE,
	EVENT_PAYLOAD /* a compressed transaction; see ms_binlog_next_in_payload() */
} EventKind;

/* What an event has is set; all points into its bytes or the parser's. */
typedef struct BinlogEvent
{
	EventKind kind;
	uint32_t timestamp;
	uint32_t server_id;
	uint32_t end_offset; /* in its file, modulo 2^32; 0 if it does not say */

	Bytes name;		 /* of a file, or of a database */
	Bytes table;	 /* the name in a table map */
	Bytes body;		 /* a statement, a table map's columns, row images, or an XID */
	uint64_t number; /* a table's id, the offset to rotate to, or an XID's format */

	bool artificial; /* made up for the stream, and not in a file */
	bool starts_xa;
	bool one_phase;
	size_t gtrid_length; /* the rest of an XID is its branch qualifier */

	/* Which columns the first and, in an update, the second image of a row have. */
	size_t ncolumns;
	Bytes present[2];
	bool partial_json;
} BinlogEvent;

/* Starts out as zeros. */
typedef struct BinlogParser
{
	bool checksums;
	uint8_t *inflated; /* a compressed event's content */
	uint8_t *unpacked; /* the current event of a payload */
	void *zstd;
	Bytes payload;
	uint64_t payload_left; /* once decompressed */
} BinlogParser;

/* These return false for damaged input.  An event lasts until the next call. */
extern bool ms_binlog_parse(BinlogParser *parser, Bytes bytes, BinlogEvent *event);
extern bool ms_binlog_next_in_payload(BinlogParser *parser, BinlogEvent *event);
extern void ms_binlog_free(BinlogParser *parser);

/* The numbers by which a table map names types. */
typedef enum StoredType : uint8_t
{
	STORED_TINY = 1,
	STORED_SHORT = 2,
	STORED_LONG = 3,
	STORED_FLOAT = 4,
	STORED_DOUBLE = 5,
	STORED_LONGLONG = 8,
	STORED_INT24 = 9,
	STORED_DATE = 10,
	STORED_YEAR = 13,
	STORED_VARCHAR = 15,
	STORED_BIT = 16,
	STORED_TIMESTAMP = 17,
	STORED_DATETIME = 18,
	STORED_TIME = 19,
	STORED_COMPRESSED_BLOB = 140,
	STORED_COMPRESSED_VARCHAR = 141,
	STORED_VECTOR = 242,
	STORED_JSON = 245,
	STORED_DECIMAL = 246,
	STORED_ENUM = 247,
	STORED_SET = 248,
	STORED_BLOB = 252,
	STORED_CHAR = 254,
	STORED_GEOMETRY = 255
} StoredType;

typedef struct StoredColumn
{
	StoredType type;
	uint8_t prefix; /* bytes that give a value's length; else it is size bytes long */
	uint8_t precision;
	uint8_t scale;
	uint16_t size;
} StoredColumn;

typedef struct Cell
{
	Bytes bytes;
	bool present;
	bool isnull;
} Cell;

/* Returns how many columns a table map has, or -1 if their rows cannot be read. */
extern int ms_binlog_columns(Bytes body, StoredColumn columns[BINLOG_MAX_COLUMNS]);

/* Takes a row's first or second image off the event's body, into ncolumns cells. */
extern bool ms_binlog_take_image(BinlogEvent *event, int image,
								 const StoredColumn *columns, Cell *cells);

/* value.c */

#define BINLOG_TEXT_SIZE 96

extern size_t ms_binlog_decimal_size(int precision, int scale);

/*
 * Spells a number, date or time as a query in UTC would; ENUM and SET as their
 * numbers.  Returns false for all other types, and for impossible values.
 */
extern bool ms_binlog_spell(const StoredColumn *column, bool is_unsigned, Bytes value,
							char text[BINLOG_TEXT_SIZE]);

/* statement.c */

typedef enum LoggedKind
{
	LOGGED_HARMLESS,
	LOGGED_COMMIT,
	LOGGED_ROLLBACK, /* of rows that are in the log */
	LOGGED_XA_START,
	LOGGED_XA_COMMIT,
	LOGGED_XA_ROLLBACK,
	LOGGED_DROP_DATABASE,
	LOGGED_TRUNCATE,
	LOGGED_DDL,	 /* changes no table but those that it names */
	LOGGED_OTHER /* may change others too, through triggers and views */
} LoggedKind;

/* For XA, *rest is the XID as X'gtrid',X'bqual',format. */
extern LoggedKind ms_binlog_classify(Bytes statement, Bytes *rest);

/* Might the statement name this database or table?  Errs towards yes. */
extern bool ms_binlog_mentions(Bytes statement, const char *name);

#endif
