/*
 * dialect.c
 *		The statements by which a connection prepares itself, for each server.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "fdw/remote/connection.h"

#define LONGEST_TIMEOUT_SECONDS 31'536'000

/*
 * Nothing that changes a result is left to the server's configuration.  Limits
 * that can only refuse a statement, such as max_statement_time, stay in force.
 * Only variables that an account with nothing but SELECT may set belong here.
 */
#define COMMON_SETTINGS                                                                \
	"character_set_client = 'utf8mb4', collation_connection = 'utf8mb4_bin', "         \
	"character_set_results = NULL, "                                                   \
	"sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION,"      \
	"ERROR_FOR_DIVISION_BY_ZERO,NO_UNSIGNED_SUBTRACTION,ALLOW_INVALID_DATES', "        \
	"time_zone = '+00:00', lc_time_names = 'en_US', lc_messages = 'en_US', "           \
	"default_week_format = 0, div_precision_increment = 4, "                           \
	"autocommit = 1, completion_type = 0, "                                            \
	"sql_select_limit = 18446744073709551615, sql_auto_is_null = 0, "                  \
	"sql_big_selects = 1, sql_safe_updates = 0, sql_buffer_result = 0, "               \
	"sql_notes = 0, group_concat_max_len = 1073741824"

/* Long IN lists are to be read through their index. */
/* The subquery cache takes strings for equal that only their collation does. */
#define MARIADB_SETTINGS                                                               \
	"old_mode = '', default_regex_flags = '', max_error_count = 1024, "                \
	"in_predicate_conversion_threshold = 0, optimizer_switch = 'subquery_cache=off'"

/* By default information_schema shows row counts that are up to a day old. */
#define MYSQL_SETTINGS                                                                 \
	"range_optimizer_max_mem_size = 268435456, information_schema_stats_expiry = 0"

/* A sort needs room for 15 rows, each of which may have several long keys. */
#define LEAST_SORT_BUFFER (15 * 8 * REMOTE_SORT_LENGTH)

static int
whole_seconds(Micros duration)
{
	return (int) Min((duration + SECOND - 1) / SECOND, LONGEST_TIMEOUT_SECONDS);
}

static void
read_server_facts(Connection *connection, char **values)
{
	if (ms_client_column_count(connection->client) != 2 || !values[0] || !values[1])
		return;
	connection->host->max_packet =
		(int) Min(strtoul(values[0], NULL, 10), MaxAllocSize - 1);
	connection->direct =
		strtoul(values[1], NULL, 10) == ms_client_connection_id(connection->client);
}

void
ms_add_session_setup(Request *request)
{
	Host *host = request->connection->host;
	const RemoteSettings *settings = &host->login->settings;
	const char *version = ms_client_server_version(request->connection->client);
	int hold = whole_seconds(settings->hold_timeout);
	int lock = whole_seconds(settings->lock_timeout);
	char *sql;

	host->flavor = strstr(version, "MariaDB") ? FLAVOR_MARIADB : FLAVOR_MYSQL;
	sql = psprintf(
		"SET SESSION " COMMON_SETTINGS ", %s, max_sort_length = %d, "
		"sort_buffer_size = CAST(GREATEST(@@sort_buffer_size, %d) AS UNSIGNED), "
		"wait_timeout = %d, net_read_timeout = %d, net_write_timeout = %d, "
		"lock_wait_timeout = %d, innodb_lock_wait_timeout = %d",
		host->flavor == FLAVOR_MARIADB ? MARIADB_SETTINGS : MYSQL_SETTINGS,
		REMOTE_SORT_LENGTH, LEAST_SORT_BUFFER, hold, hold, hold, lock, lock);
	ms_request_add_command(request, sql);
	pfree(sql);
	ms_request_add_command(request,
						   "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ");
	ms_request_add_inquiry(request, "SELECT @@max_allowed_packet, CONNECTION_ID()",
						   read_server_facts);
}
