/*
 * errors.c
 *		Turns MySQL's errors into PostgreSQL's.
 *
 * The message names the shard and the cause.  Addresses go in the detail.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "fdw/remote/connection.h"
#include "fdw/remote/quote.h"

#define SHOWN_SQL_BYTES 1000

typedef struct KnownError
{
	int number;
	int sqlstate;
	const char *cause; /* replaces MySQL's message, unless NULL */
	const char *hint;
} KnownError;

#define HINT_ADDRESS "Check that the server runs, and its row in mysql_shard.shard_db."
#define HINT_LOGIN "Check the options user and password of the user mapping."
#define HINT_GRANT "Grant the privilege to the user mapping's account in MySQL."
#define HINT_CONNECTIONS                                                               \
	"Raise the limit in MySQL, or lower the server's option max_connections."
#define HINT_TIME_LIMIT "The limit is set in MySQL, for the server or the account."
#define HINT_RETRY "Retry the transaction."

static const KnownError known_errors[] = {
	{1020, ERRCODE_T_R_SERIALIZATION_FAILURE,
	 "a row was changed after the snapshot was taken", HINT_RETRY},
	{1021, ERRCODE_DISK_FULL},
	{1037, ERRCODE_OUT_OF_MEMORY},
	{1038, ERRCODE_OUT_OF_MEMORY, NULL, "Raise sort_buffer_size in MySQL."},
	{1040, ERRCODE_TOO_MANY_CONNECTIONS, NULL, HINT_CONNECTIONS},
	{1044, ERRCODE_INSUFFICIENT_PRIVILEGE, NULL, HINT_GRANT},
	{1045, ERRCODE_INVALID_PASSWORD, "access denied", HINT_LOGIN},
	{1048, ERRCODE_NOT_NULL_VIOLATION},
	{1049, ERRCODE_UNDEFINED_DATABASE, NULL, "Check dbname in mysql_shard.shard_db."},
	{1050, ERRCODE_DUPLICATE_TABLE},
	{1054, ERRCODE_UNDEFINED_COLUMN, NULL,
	 "Correct the foreign table, or give the column the option column_name."},
	{1062, ERRCODE_UNIQUE_VIOLATION},
	{1064, ERRCODE_SYNTAX_ERROR},
	{1114, ERRCODE_DISK_FULL},
	{1116, ERRCODE_PROGRAM_LIMIT_EXCEEDED},
	{1117, ERRCODE_TOO_MANY_COLUMNS},
	{1129, ERRCODE_SQLSERVER_REJECTED_ESTABLISHMENT_OF_SQLCONNECTION},
	{1130, ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION},
	{1142, ERRCODE_INSUFFICIENT_PRIVILEGE, NULL, HINT_GRANT},
	{1143, ERRCODE_INSUFFICIENT_PRIVILEGE, NULL, HINT_GRANT},
	{1146, ERRCODE_UNDEFINED_TABLE, NULL,
	 "Create the table, or correct its row in mysql_shard.routing_rule."},
	{1153, ERRCODE_PROGRAM_LIMIT_EXCEEDED, NULL,
	 "Use shorter lists and values, or raise max_allowed_packet in MySQL."},
	{1203, ERRCODE_TOO_MANY_CONNECTIONS, NULL, HINT_CONNECTIONS},
	{1205, ERRCODE_LOCK_NOT_AVAILABLE, "waited for a lock for longer than lock_timeout",
	 "Retry, or raise the server's option lock_timeout."},
	{1213, ERRCODE_T_R_DEADLOCK_DETECTED, "deadlock detected", HINT_RETRY},
	{1226, ERRCODE_CONFIGURATION_LIMIT_EXCEEDED},
	{1227, ERRCODE_INSUFFICIENT_PRIVILEGE, NULL, HINT_GRANT},
	{1242, ERRCODE_DIVISION_BY_ZERO, "division by zero",
	 "An expression of the query has no result for some row."},
	{1260, ERRCODE_PROGRAM_LIMIT_EXCEEDED, "an aggregated value is too long for MySQL",
	 "Raise max_allowed_packet in MySQL."},
	{1264, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE},
	{1265, ERRCODE_DATA_EXCEPTION},
	{1290, ERRCODE_READ_ONLY_SQL_TRANSACTION},
	{1292, ERRCODE_INVALID_DATETIME_FORMAT},
	{1301, ERRCODE_PROGRAM_LIMIT_EXCEEDED, "a computed value is too long for MySQL",
	 "Raise max_allowed_packet in MySQL."},
	{1317, ERRCODE_OPERATOR_INTERVENTION, "the statement was killed in MySQL"},
	{1364, ERRCODE_NOT_NULL_VIOLATION},
	{1365, ERRCODE_DIVISION_BY_ZERO},
	{1366, ERRCODE_INVALID_TEXT_REPRESENTATION},
	{1406, ERRCODE_STRING_DATA_RIGHT_TRUNCATION},
	{1412, ERRCODE_T_R_SERIALIZATION_FAILURE,
	 "a table was altered after the snapshot was taken", HINT_RETRY},
	{1436, ERRCODE_STATEMENT_TOO_COMPLEX},
	{1451, ERRCODE_FOREIGN_KEY_VIOLATION},
	{1452, ERRCODE_FOREIGN_KEY_VIOLATION},
	{1665, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, NULL,
	 "Set binlog_format to ROW or MIXED in MySQL, or write under REPEATABLE READ."},
	{1690, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "value out of range",
	 "An expression of the query overflows for some row; cast it to numeric."},
	{1698, ERRCODE_INVALID_PASSWORD, "access denied", HINT_LOGIN},
	{1792, ERRCODE_READ_ONLY_SQL_TRANSACTION},
	{1969, ERRCODE_OPERATOR_INTERVENTION, NULL, HINT_TIME_LIMIT},
	{2002, 0, "the server is down or unreachable", HINT_ADDRESS},
	{2003, 0, "the server is down or unreachable", HINT_ADDRESS},
	{2005, 0, "the host name is unknown", HINT_ADDRESS},
	{2006, 0, "the connection was closed"},
	{2008, ERRCODE_INSUFFICIENT_RESOURCES},
	{2013, 0, "the connection was closed"},
	{2026, 0, "TLS failed",
	 "Check the options sslmode and sslrootcert against the server's certificate."},
	{3024, ERRCODE_OPERATOR_INTERVENTION, NULL, HINT_TIME_LIMIT},
	{3159, ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION, NULL,
	 "Set the server's option sslmode to 'require'."},
	{3572, ERRCODE_LOCK_NOT_AVAILABLE, "could not obtain a lock on a row"},
	{3819, ERRCODE_CHECK_VIOLATION},
	{4025, ERRCODE_CHECK_VIOLATION},
};

static const KnownError *
look_up(const Failure *failure)
{
	static const KnownError unknown = {};
	static const KnownError invalid_date = {
		1690, ERRCODE_DATETIME_FIELD_OVERFLOW,
		"a column holds a value that " INVALID_DATE_MARK,
		"Set the option zero_dates to 'null' to read it as NULL."};

	if (failure->number == invalid_date.number &&
		strstr(failure->message, INVALID_DATE_MARK) != NULL)
		return &invalid_date;

	for (size_t i = 0; i < lengthof(known_errors); i++)
	{
		if (known_errors[i].number == failure->number)
			return &known_errors[i];
	}
	return &unknown;
}

bool
ms_error_ends_connection(int number)
{
	return (number >= 2000 && number < 3000) ||	 /* the client library's */
		   (number >= 1152 && number <= 1161) || /* network errors */
		   number == 1053 ||					 /* shutting down */
		   number == 1927 || number == 3169 ||	 /* connection killed */
		   number == 4031;						 /* idle for too long */
}

/* The warnings that come with a value that was cut, or replaced by NULL. */
bool
ms_error_spoils_rows(int number)
{
	return number == 1260 || number == 1301;
}

/* Collations that do not mix, and a literal that does not suit its column. */
bool
ms_error_blames_types(int number)
{
	return number == 1253 || number == 1267 || number == 1270 || number == 1271 ||
		   number == 1525;
}

Failure
ms_client_failure(FailureKind kind, const Client *client)
{
	Failure failure = {.kind = kind, .number = ms_client_error_number(client)};

	strlcpy(failure.sqlstate, ms_client_sqlstate(client), sizeof(failure.sqlstate));
	strlcpy(failure.message, ms_client_error_message(client), sizeof(failure.message));
	return failure;
}

Failure
ms_failure(FailureKind kind, int number, const char *format, ...)
{
	Failure failure = {.kind = kind, .number = number, .ours = true};
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(failure.message, sizeof(failure.message), format, arguments);
	va_end(arguments);
	return failure;
}

char *
ms_remote_text(const char *utf8)
{
	char *text = pstrdup(utf8);
	int length = (int) strlen(text);

	/* No conversion, which could raise an error of its own. */
	for (int i = 0; i < length; i++)
	{
		if (GetDatabaseEncoding() == PG_UTF8)
			i += pg_encoding_verifymbstr(PG_UTF8, text + i, length - i);
		if (IS_HIGHBIT_SET(text[i]))
			text[i] = '?';
	}
	return text;
}

char *
ms_failure_cause(const Failure *failure)
{
	const char *known = look_up(failure)->cause;
	char *cause = ms_remote_text(known && !failure->ours ? known : failure->message);

	/* Which clause lacks the column is of no help to one who never wrote it. */
	char *clause = failure->number == 1054 ? strstr(cause, "' in '") : NULL;

	if (clause)
		clause[1] = '\0';
	return cause;
}

char *
ms_shard_label(const ShardDb *db, const char *table_name)
{
	return psprintf("%s%s%s (db_index %d)", db->dbname, table_name ? "." : "",
					table_name ? table_name : "", db->db_index);
}

static int
failure_sqlstate(const Failure *failure)
{
	int known = look_up(failure)->sqlstate;

	if (known != 0)
		return known;
	if (failure->kind == FAILURE_CONNECT)
		return ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION;
	if (failure->kind == FAILURE_LOST)
		return ERRCODE_CONNECTION_FAILURE;
	if (strncmp(failure->sqlstate, "22", 2) == 0)
		return ERRCODE_DATA_EXCEPTION;
	if (strncmp(failure->sqlstate, "23", 2) == 0)
		return ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION;
	return ERRCODE_FDW_ERROR;
}

static const char *
failure_hint(const Failure *failure)
{
	const char *known = look_up(failure)->hint;

	if (known || failure->kind == FAILURE_STATEMENT)
		return known;
	if (failure->kind == FAILURE_CONNECT)
		return HINT_ADDRESS;
	return "Retry the transaction.  MySQL also closes a connection whose cursor or "
		   "transaction rests for longer than the server's option hold_timeout.";
}

static char *
shorten(const char *sql)
{
	int length = (int) strnlen(sql, SHOWN_SQL_BYTES + 1);
	int kept = pg_encoding_mbcliplen(PG_UTF8, sql, length, SHOWN_SQL_BYTES);

	return ms_remote_text(psprintf("%.*s%s", kept, sql, kept < length ? "..." : ""));
}

void
ms_raise_failure(const Failure *failure, const Host *host, const RemoteResult *result,
				 bool running)
{
	char *shard = ms_shard_label(result->db, running ? result->table_name : NULL);
	char *cause = ms_failure_cause(failure);
	const char *hint = failure_hint(failure);

	ereport(ERROR, errcode(failure_sqlstate(failure)),
			failure->kind == FAILURE_CONNECT ?
				errmsg("could not connect to shard %s: %s", shard, cause) :
			failure->kind == FAILURE_LOST ?
				errmsg("lost shard %s: %s", shard, cause) :
				errmsg("error on shard %s: %s", shard, cause),
			failure->ours ?
				errdetail("The server is %s:%d.", host->name, host->port) :
				errdetail("MySQL error %d at %s:%d: %s", failure->number, host->name,
						  host->port, ms_remote_text(failure->message)),
			hint ? errhint("%s", hint) : 0,
			running ? errcontext("remote SQL: %s", shorten(result->sql)) : 0);
}

void
ms_raise_warning(const RemoteResult *result, int number, const char *message)
{
	const Request *request = ((const RemoteStatement *) result)->request;
	Failure failure = ms_failure(FAILURE_STATEMENT, number, "%s", message);

	failure.ours = false;
	ms_raise_failure(&failure, request->connection->host, result, true);
}
