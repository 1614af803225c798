/*
 * binlog.c
 *		Takes apart the events of MySQL's and MariaDB's binary logs.
 */
#include <stdlib.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

#include "fdw/capture/binlog.h"

#define HEADER_SIZE 19
#define HEADER_LENGTH_AT 9
#define CHECKSUM_SIZE 4

/* No server writes a longer event: this is the most for max_allowed_packet. */
#define LARGEST_EVENT ((size_t) 1 << 30)

#define FLAG_ARTIFICIAL 0x20
#define FLAG_IGNORABLE 0x80
#define MARIADB_GTID_PREPARED_XA 0x40
#define PAYLOAD_ZSTD 0

typedef enum EventType
{
	TYPE_QUERY = 2,
	TYPE_STOP = 3,
	TYPE_ROTATE = 4,
	TYPE_INTVAR = 5,
	TYPE_APPEND_BLOCK = 9,
	TYPE_DELETE_FILE = 11,
	TYPE_RAND = 13,
	TYPE_USER_VAR = 14,
	TYPE_FORMAT = 15,
	TYPE_XID = 16,
	TYPE_BEGIN_LOAD = 17,
	TYPE_EXECUTE_LOAD = 18,
	TYPE_TABLE_MAP = 19,
	TYPE_ROWS_V1 = 23, /* each kind of rows is three types: insert, update, delete */
	TYPE_HEARTBEAT = 27,
	TYPE_IGNORABLE = 28,
	TYPE_ROWS_QUERY = 29,
	TYPE_ROWS_V2 = 30,
	TYPE_GTID = 33,
	TYPE_ANONYMOUS_GTID = 34,
	TYPE_PREVIOUS_GTIDS = 35,
	TYPE_TRANSACTION_CONTEXT = 36,
	TYPE_VIEW_CHANGE = 37,
	TYPE_XA_PREPARE = 38,
	TYPE_PARTIAL_UPDATE = 39,
	TYPE_PAYLOAD = 40,
	TYPE_HEARTBEAT_V2 = 41,
	TYPE_TAGGED_GTID = 42,
	TYPE_ANNOTATE_ROWS = 160,
	TYPE_CHECKPOINT = 161,
	TYPE_MARIADB_GTID = 162,
	TYPE_GTID_LIST = 163,
	TYPE_START_ENCRYPTION = 164,
	TYPE_COMPRESSED_QUERY = 165,
	TYPE_COMPRESSED_ROWS_V1 = 166,
	TYPE_COMPRESSED_ROWS_V2 = 169
} EventType;

typedef enum PayloadField
{
	PAYLOAD_END,
	PAYLOAD_SIZE,
	PAYLOAD_COMPRESSION,
	PAYLOAD_UNCOMPRESSED_SIZE
} PayloadField;

static bool
ends_in_checksum(Bytes bytes)
{
	Bytes content = ms_take(&bytes, bytes.length - CHECKSUM_SIZE);

	return crc32_z(0, content.data, content.length) ==
		   ms_take_little(&bytes, CHECKSUM_SIZE);
}

static bool
renew(uint8_t **buffer, uint64_t size)
{
	free(*buffer);
	*buffer = size <= LARGEST_EVENT ? malloc(size + 1) : NULL;
	return *buffer != NULL;
}

/* MariaDB's log_bin_compress: a length of 1 to 4 bytes, then a zlib stream. */
static bool
inflate_body(BinlogParser *parser, Bytes *body)
{
	size_t length_size = ms_take_little(body, 1) & 0x07;
	uLongf length = ms_take_big(body, length_size);

	if (body->overrun || !renew(&parser->inflated, length) ||
		uncompress(parser->inflated, &length, body->data, body->length) != Z_OK)
		return false;
	*body = (Bytes){parser->inflated, length};
	return true;
}

static bool
parse_statement(BinlogParser *parser, int type, Bytes *bytes, BinlogEvent *event)
{
	size_t name_length;
	size_t status_length;

	(void) ms_take(bytes, 8); /* thread, duration */
	name_length = ms_take_little(bytes, 1);
	(void) ms_take(bytes, 2); /* error */
	status_length = ms_take_little(bytes, 2);
	(void) ms_take(bytes, status_length + (type == TYPE_EXECUTE_LOAD ? 13 : 0));
	event->kind = EVENT_STATEMENT;
	event->name = ms_take(bytes, name_length);
	(void) ms_take(bytes, 1);
	event->body = *bytes;
	return type != TYPE_COMPRESSED_QUERY || inflate_body(parser, &event->body);
}

static Bytes
take_name(Bytes *bytes)
{
	Bytes name = ms_take(bytes, ms_take_packed(bytes));

	(void) ms_take(bytes, 1);
	return name;
}

static void
parse_table_map(Bytes *bytes, BinlogEvent *event)
{
	event->kind = EVENT_TABLE_MAP;
	event->number = ms_take_little(bytes, 6);
	(void) ms_take(bytes, 2); /* flags */
	event->name = take_name(bytes);
	event->table = take_name(bytes);
	event->body = *bytes;
}

static bool
parse_rows(EventKind kind, bool has_extra_data, Bytes *bytes, BinlogEvent *event)
{
	event->kind = kind;
	event->number = ms_take_little(bytes, 6);
	(void) ms_take(bytes, 2); /* flags */
	if (has_extra_data)
		(void) ms_take(bytes, ms_take_little(bytes, 2) - 2);
	event->ncolumns = ms_take_packed(bytes);
	if (event->ncolumns > BINLOG_MAX_COLUMNS)
		return false;
	for (int i = 0; i < (kind == EVENT_UPDATE ? 2 : 1); i++)
		event->present[i] = ms_take(bytes, (event->ncolumns + 7) / 8);
	event->body = *bytes;
	return true;
}

static void
parse_xa_prepare(Bytes *bytes, BinlogEvent *event)
{
	size_t bqual_length;

	event->kind = EVENT_XA_PREPARE;
	event->one_phase = ms_take_little(bytes, 1) != 0;
	event->number = ms_take_little(bytes, 4);
	event->gtrid_length = ms_take_little(bytes, 4);
	bqual_length = ms_take_little(bytes, 4);
	event->body = ms_take(bytes, event->gtrid_length + bqual_length);
}

static bool
open_payload(BinlogParser *parser, Bytes *bytes, BinlogEvent *event)
{
	uint64_t field;

	event->kind = EVENT_PAYLOAD;
	parser->payload_left = 0;
	while ((field = ms_take_packed(bytes)) != PAYLOAD_END)
	{
		Bytes value = ms_take(bytes, ms_take_packed(bytes));

		if (field == PAYLOAD_UNCOMPRESSED_SIZE)
			parser->payload_left = ms_take_packed(&value);
		if (field == PAYLOAD_COMPRESSION && ms_take_packed(&value) != PAYLOAD_ZSTD)
			event->kind = EVENT_UNKNOWN;
	}
	if (event->kind == EVENT_UNKNOWN || parser->payload_left == 0)
	{
		event->kind = EVENT_UNKNOWN;
		parser->payload_left = 0;
		return true;
	}

	parser->payload = *bytes;
	if (parser->zstd == NULL)
		parser->zstd = ZSTD_createDCtx();
	return parser->zstd != NULL &&
		   !ZSTD_isError(ZSTD_DCtx_reset(parser->zstd, ZSTD_reset_session_only));
}

static bool
parse_content(BinlogParser *parser, int type, int flags, Bytes *bytes,
			  BinlogEvent *event)
{
	static const int row_types[] = {TYPE_ROWS_V1, TYPE_ROWS_V2, TYPE_COMPRESSED_ROWS_V1,
									TYPE_COMPRESSED_ROWS_V2};

	for (int i = 0; i < 4; i++)
	{
		if (type >= row_types[i] && type < row_types[i] + 3)
			return parse_rows(EVENT_INSERT + type - row_types[i], i % 2 == 1, bytes,
							  event) &&
				   (i < 2 || inflate_body(parser, &event->body));
	}

	switch (type)
	{
		case TYPE_QUERY:
		case TYPE_COMPRESSED_QUERY:
		case TYPE_EXECUTE_LOAD:
			return parse_statement(parser, type, bytes, event);
		case TYPE_PARTIAL_UPDATE:
			event->partial_json = true;
			return parse_rows(EVENT_UPDATE, true, bytes, event);
		case TYPE_PAYLOAD:
			return open_payload(parser, bytes, event);
		case TYPE_TABLE_MAP:
			parse_table_map(bytes, event);
			break;
		case TYPE_XA_PREPARE:
			parse_xa_prepare(bytes, event);
			break;
		case TYPE_ROTATE:
			event->kind = EVENT_ROTATE;
			event->number = ms_take_little(bytes, 8);
			event->name = *bytes;
			break;
		case TYPE_FORMAT:
			event->kind = EVENT_FORMAT;
			break;
		case TYPE_STOP:
			event->kind = EVENT_STOP;
			break;
		case TYPE_XID:
			event->kind = EVENT_COMMIT;
			break;
		case TYPE_MARIADB_GTID:
			(void) ms_take(bytes, 12); /* sequence, domain */
			event->starts_xa = ms_take_little(bytes, 1) & MARIADB_GTID_PREPARED_XA;
			event->kind = EVENT_BEGIN;
			break;
		case TYPE_GTID:
		case TYPE_ANONYMOUS_GTID:
		case TYPE_TAGGED_GTID:
			event->kind = EVENT_BEGIN;
			break;
		case TYPE_HEARTBEAT:
		case TYPE_HEARTBEAT_V2:
			event->end_offset = 0;
			break;
		case TYPE_INTVAR:
		case TYPE_APPEND_BLOCK:
		case TYPE_DELETE_FILE:
		case TYPE_RAND:
		case TYPE_USER_VAR:
		case TYPE_BEGIN_LOAD:
		case TYPE_IGNORABLE:
		case TYPE_ROWS_QUERY:
		case TYPE_PREVIOUS_GTIDS:
		case TYPE_TRANSACTION_CONTEXT:
		case TYPE_VIEW_CHANGE:
		case TYPE_ANNOTATE_ROWS:
		case TYPE_CHECKPOINT:
		case TYPE_GTID_LIST:
		case TYPE_START_ENCRYPTION:
			break;
		default:
			event->kind = (flags & FLAG_IGNORABLE) ? EVENT_IRRELEVANT : EVENT_UNKNOWN;
			break;
	}
	return true;
}

static bool
parse_event(BinlogParser *parser, Bytes whole, bool in_payload, BinlogEvent *event)
{
	Bytes bytes = whole;
	bool has_checksum = parser->checksums && !in_payload;
	int type;
	int flags;

	*event = (BinlogEvent){.timestamp = ms_take_little(&bytes, 4)};
	type = (int) ms_take_little(&bytes, 1);
	event->server_id = ms_take_little(&bytes, 4);
	if (ms_take_little(&bytes, 4) != whole.length)
		return false;
	event->end_offset = ms_take_little(&bytes, 4);
	flags = (int) ms_take_little(&bytes, 2);
	if (bytes.overrun || (in_payload && (type == TYPE_PAYLOAD || type == TYPE_FORMAT ||
										 type == TYPE_ROTATE)))
		return false;
	event->artificial = (flags & FLAG_ARTIFICIAL) != 0;
	if (in_payload || event->artificial)
		event->end_offset = 0;

	if (type == TYPE_FORMAT)
	{
		/* It names the algorithm, and has room for a checksum in any case. */
		if (bytes.length <= CHECKSUM_SIZE)
			return false;
		parser->checksums = bytes.data[bytes.length - CHECKSUM_SIZE - 1] == 1;
		has_checksum = false;
	}
	else if (type == TYPE_ROTATE) /* may come before the format of its file */
		has_checksum = ends_in_checksum(whole);
	else if (has_checksum && type != TYPE_START_ENCRYPTION && !ends_in_checksum(whole))
		return false;

	if (has_checksum)
		bytes = ms_take(&bytes, bytes.length - CHECKSUM_SIZE);
	return parse_content(parser, type, flags, &bytes, event) && !bytes.overrun;
}

bool
ms_binlog_parse(BinlogParser *parser, Bytes bytes, BinlogEvent *event)
{
	parser->payload_left = 0;
	return parse_event(parser, bytes, false, event);
}

static bool
unpack(BinlogParser *parser, void *into, size_t count)
{
	ZSTD_outBuffer output = {into, count, 0};

	if (count > parser->payload_left)
		return false;
	parser->payload_left -= count;
	while (output.pos < count)
	{
		ZSTD_inBuffer input = {parser->payload.data, parser->payload.length, 0};
		size_t before = output.pos;

		if (ZSTD_isError(ZSTD_decompressStream(parser->zstd, &output, &input)) ||
			(input.pos == 0 && output.pos == before))
			return false;
		(void) ms_take(&parser->payload, input.pos);
	}
	return true;
}

/* To be called while payload_left is not 0; only one event is in memory at a time. */
bool
ms_binlog_next_in_payload(BinlogParser *parser, BinlogEvent *event)
{
	uint8_t header[HEADER_SIZE];
	Bytes length_field = {header + HEADER_LENGTH_AT, 4};
	size_t length;

	if (!unpack(parser, header, HEADER_SIZE))
		return false;
	length = ms_take_little(&length_field, 4);
	if (length < HEADER_SIZE || !renew(&parser->unpacked, length))
		return false;
	memcpy(parser->unpacked, header, HEADER_SIZE);
	return unpack(parser, parser->unpacked + HEADER_SIZE, length - HEADER_SIZE) &&
		   parse_event(parser, (Bytes){parser->unpacked, length}, true, event);
}

void
ms_binlog_free(BinlogParser *parser)
{
	free(parser->inflated);
	free(parser->unpacked);
	ZSTD_freeDCtx(parser->zstd);
	*parser = (BinlogParser){};
}

/* CHAR, ENUM and SET; the high bits of a long CHAR's size hide in its real type. */
static bool
describe_fixed_string(Bytes *metadata, StoredColumn *column)
{
	unsigned int real_type = ms_take_little(metadata, 1);

	column->size = ms_take_little(metadata, 1) | (~real_type & 0x30) << 4;
	column->type = real_type | 0x30;
	if (column->type == STORED_CHAR)
		column->prefix = column->size > UINT8_MAX ? 2 : 1;
	return column->type == STORED_CHAR ||
		   ((column->type == STORED_ENUM || column->type == STORED_SET) &&
			column->size <= 8);
}

static bool
describe_column(Bytes *metadata, StoredColumn *column)
{
	static const uint8_t plain_sizes[] = {[STORED_TINY] = 1,	 [STORED_SHORT] = 2,
										  [STORED_INT24] = 3,	 [STORED_LONG] = 4,
										  [STORED_LONGLONG] = 8, [STORED_DATE] = 3,
										  [STORED_YEAR] = 1};
	static const uint8_t whole_second_sizes[] = {
		[STORED_TIMESTAMP] = 4, [STORED_DATETIME] = 5, [STORED_TIME] = 3};

	switch (column->type)
	{
		case STORED_FLOAT:
		case STORED_DOUBLE:
			column->size = ms_take_little(metadata, 1);
			return column->size == (column->type == STORED_FLOAT ? 4 : 8);
		case STORED_DECIMAL:
			column->precision = ms_take_little(metadata, 1);
			column->scale = ms_take_little(metadata, 1);
			column->size = ms_binlog_decimal_size(column->precision, column->scale);
			return column->size > 0;
		case STORED_BIT:
			column->size = ms_take_little(metadata, 1) != 0;
			column->size += ms_take_little(metadata, 1);
			return column->size <= 8;
		case STORED_TIMESTAMP:
		case STORED_DATETIME:
		case STORED_TIME:
			column->scale = ms_take_little(metadata, 1);
			column->size = whole_second_sizes[column->type] + (column->scale + 1) / 2;
			return column->scale <= 6;
		case STORED_VARCHAR:
		case STORED_COMPRESSED_VARCHAR:
			column->prefix = ms_take_little(metadata, 2) > UINT8_MAX ? 2 : 1;
			return true;
		case STORED_BLOB:
		case STORED_COMPRESSED_BLOB:
		case STORED_GEOMETRY:
		case STORED_JSON:
		case STORED_VECTOR:
			column->prefix = ms_take_little(metadata, 1);
			return column->prefix >= 1 && column->prefix <= 4;
		case STORED_CHAR:
			return describe_fixed_string(metadata, column);
		default:
			/* This refuses the times of old versions, whose size is not logged. */
			column->size =
				column->type < sizeof(plain_sizes) ? plain_sizes[column->type] : 0;
			return column->size > 0;
	}
}

int
ms_binlog_columns(Bytes body, StoredColumn columns[BINLOG_MAX_COLUMNS])
{
	Bytes types = ms_take(&body, ms_take_packed(&body));
	Bytes metadata = ms_take(&body, ms_take_packed(&body));

	if (types.length > BINLOG_MAX_COLUMNS)
		return -1;
	for (size_t i = 0; i < types.length; i++)
	{
		columns[i] = (StoredColumn){.type = types.data[i]};
		if (!describe_column(&metadata, &columns[i]))
			return -1;
	}
	return metadata.overrun ? -1 : (int) types.length;
}

bool
ms_binlog_take_image(BinlogEvent *event, int image, const StoredColumn *columns,
					 Cell *cells)
{
	Bytes *rows = &event->body;
	size_t npresent = 0;
	size_t njson = 0;
	Bytes nulls;

	for (size_t i = 0; i < event->ncolumns; i++)
	{
		cells[i] = (Cell){.present = ms_bit(event->present[image], i)};
		npresent += cells[i].present;
		njson += columns[i].type == STORED_JSON;
	}

	/* Which JSON values are mere differences; these have a length like any other. */
	if (event->partial_json && image == 1 && (ms_take_packed(rows) & 1))
		(void) ms_take(rows, (njson + 7) / 8);

	nulls = ms_take(rows, (npresent + 7) / 8);
	for (size_t i = 0, bit = 0; i < event->ncolumns; i++)
	{
		if (!cells[i].present)
			continue;
		cells[i].isnull = ms_bit(nulls, bit++);
		if (!cells[i].isnull)
			cells[i].bytes = ms_take(rows, columns[i].prefix ?
											   ms_take_little(rows, columns[i].prefix) :
											   columns[i].size);
	}

	/* Nothing would tell how many rows without columns there are. */
	return !rows->overrun && (npresent > 0 || image == 1);
}
