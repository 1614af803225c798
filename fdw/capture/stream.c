/*
 * stream.c
 *		A connection that receives a server's binlog.
 *
 * It is not one of the pool's, as it can never run a statement again.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "fdw/capture/stream.h"
#include "fdw/compat.h"
#include "fdw/remote/connection.h"

#define ER_ACCESS_DENIED 1045
#define ER_SPECIFIC_ACCESS_DENIED 1227
#define ER_READING_BINLOG 1236

/* Heartbeats are how the server notices that its reader is gone. */
#define SETUP                                                                          \
	"SET @master_binlog_checksum = @@global.binlog_checksum, "                         \
	"@source_binlog_checksum = @@global.binlog_checksum, "                             \
	"@master_heartbeat_period = 5000000000, @source_heartbeat_period = 5000000000, "   \
	"@mariadb_slave_capability = 4, net_write_timeout = 3600; "                        \
	"SELECT @@server_id"

/* File names end in a number that may outgrow its six digits. */
int
ms_compare_positions(const LogPosition *a, const LogPosition *b)
{
	int order = (int) strlen(a->file) - (int) strlen(b->file);

	if (order == 0)
		order = strcmp(a->file, b->file);
	return order != 0 ? order : (a->offset > b->offset) - (a->offset < b->offset);
}

static bool
should_give_up(void *argument)
{
	Stream *stream = argument;

	if (stream->silent_since == 0)
		stream->silent_since = ms_now();
	return QueryCancelPending || ProcDiePending ||
		   ms_now() - stream->silent_since > stream->patience;
}

static void
raise_failure(const Stream *stream, FailureKind kind)
{
	Failure failure = ms_client_failure(kind, stream->client);
	Host host = {.name = unconstify(char *, stream->db->host),
				 .port = stream->db->port};
	RemoteResult result = {.db = stream->db};

	CHECK_FOR_INTERRUPTS();
	if (kind == FAILURE_LOST && (failure.number == ER_ACCESS_DENIED ||
								 failure.number == ER_SPECIFIC_ACCESS_DENIED))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("may not read the binlog of shard %s without the privilege "
				   "REPLICATION SLAVE",
				   ms_shard_label(stream->db, NULL)),
			errhint("In MySQL, GRANT REPLICATION SLAVE ON *.* to the user mapping's "
					"account."));
	if (should_give_up(unconstify(Stream *, stream)))
		failure = ms_failure(kind, CR_SERVER_LOST, "the server does not answer");
	ms_raise_failure(&failure, &host, &result, false);
}

/* Given what a call of the client returned, says whether to repeat it. */
static bool
must_repeat(Stream *stream, int status)
{
	if (status == CLIENT_DONE)
		return false;
	if (status == CLIENT_FAILED || should_give_up(stream))
		raise_failure(stream, FAILURE_CONNECT);
	for (;;)
	{
		int events = WaitLatchOrSocket(
			NULL,
			WL_EXIT_ON_PM_DEATH | WL_TIMEOUT |
				(status & CLIENT_WAIT_WRITE ? WL_SOCKET_WRITEABLE : 0) |
				(status & CLIENT_WAIT_READ ? WL_SOCKET_READABLE : 0),
			ms_client_socket(stream->client), status & CLIENT_WAIT_MOMENT ? 1 : 50,
			PG_WAIT_EXTENSION);

		if (events != WL_TIMEOUT || (status & CLIENT_WAIT_MOMENT))
			return true;
		if (should_give_up(stream))
			raise_failure(stream, FAILURE_CONNECT);
	}
}

static void
close_stream(void *argument)
{
	Stream *stream = argument;

	if (stream->client != NULL)
		ms_client_close(stream->client);
	ms_binlog_free(&stream->parser);
}

static void
log_in(Stream *stream)
{
	Client *client;
	char **values;

	client = stream->client =
		ms_client_create(stream->db->host, stream->db->port, &stream->credentials,
						 should_give_up, stream);
	if (client == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	ms_client_expect_binlog(client);
	while (must_repeat(stream, ms_client_connect(client)))
		;
	while (must_repeat(stream, ms_client_query(client, SETUP, strlen(SETUP))))
		;
	while (must_repeat(stream, ms_client_next_result(client)))
		;
	do
	{
		while (must_repeat(stream, ms_client_fetch(client, &values)))
			;
		if (values != NULL && values[0] != NULL)
			stream->server_id = (uint32) strtoul(values[0], NULL, 10);
	} while (values != NULL);
}

static int64
stamp_of(const BinlogEvent *format)
{
	return (int64) ((uint64) format->server_id << 32 | format->timestamp);
}

bool
ms_stream_next(Stream *stream, BinlogEvent *event)
{
	LogPosition *position = &stream->position;
	Bytes bytes = {};

	CHECK_FOR_INTERRUPTS();
	if (ms_stream_is_in_payload(stream))
		return ms_binlog_next_in_payload(&stream->parser, event);

	stream->silent_since = 0;
	if (ms_client_read_binlog(stream->client, &bytes.data, &bytes.length) !=
		CLIENT_DONE)
	{
		if (ms_client_error_number(stream->client) == ER_READING_BINLOG)
			return false;
		raise_failure(stream, FAILURE_LOST);
	}
	if (!ms_binlog_parse(&stream->parser, bytes, event))
		return false;

	stream->crashed = event->kind == EVENT_ROTATE && event->artificial &&
					  !stream->stopped && position->stamp != 0;
	stream->stopped = event->kind == EVENT_STOP;
	if (event->kind == EVENT_BEGIN)
		stream->event_start = *position;
	if (event->kind == EVENT_ROTATE)
	{
		if (event->name.length >= sizeof(position->file))
			return false;
		*position = (LogPosition){.offset = (int64) event->number};
		memcpy(position->file, event->name.data, event->name.length);
	}
	else if (event->kind == EVENT_FORMAT)
	{
		/* This comes first, wherever in its file the stream starts. */
		position->stamp = stamp_of(event);
		position->offset = Max(position->offset, event->end_offset);
	}
	else if (event->end_offset != 0 && (event->kind != EVENT_IRRELEVANT ||
										event->end_offset > (uint32) position->offset))
		position->offset += (uint32) (event->end_offset - position->offset);
	return true;
}

static bool
start_at(Stream *stream, const LogPosition *start)
{
	/* A second reader with this number would be thrown out. */
	uint32 replica_id = pg_prng_uint32(&pg_global_prng_state) | 0x80000000;
	BinlogEvent event;

	if (start->offset > PG_UINT32_MAX)
		return false;
	if (ms_client_open_binlog(stream->client, start->file, (uint32) start->offset,
							  replica_id) != CLIENT_DONE)
		raise_failure(stream, FAILURE_LOST);
	do
	{
		if (!ms_stream_next(stream, &event))
			return false;
	} while (event.kind != EVENT_FORMAT);
	return start->stamp == 0 || start->stamp == stream->position.stamp;
}

Stream *
ms_stream_open(const ShardDb *db, const RemoteSettings *settings,
			   const LogPosition *start)
{
	MemoryContext memory = AllocSetContextCreate(
		CurrentMemoryContext, "mysql_shard_fdw binlog", ALLOCSET_SMALL_SIZES);
	Stream *stream = MemoryContextAllocZero(memory, sizeof(Stream));

	stream->memory = memory;
	stream->closer = (MemoryContextCallback){close_stream, stream};
	MemoryContextRegisterResetCallback(memory, &stream->closer);
	stream->db = db;
	stream->credentials = settings->credentials; /* only logging in reads them */
	stream->patience = settings->connect_timeout;
	log_in(stream);

	/* A stream is read only when there is something to come. */
	stream->patience = CLIENT_BINLOG_PATIENCE * SECOND;
	if (start_at(stream, start))
		return stream;
	MemoryContextDelete(memory);
	return NULL;
}
