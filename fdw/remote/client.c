/*
 * client.c
 *		The only file that includes mysql.h.
 *
 * Each client library supplies the few calls that may wait; the rest is common.
 */
#include <errmsg.h>
#include <errno.h>
#include <fcntl.h>
#include <mysql.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>

#ifdef LIBMARIADB
#include <mariadb_rpl.h>

#define SERVER_MORE_RESULTS_EXISTS SERVER_MORE_RESULTS_EXIST
#endif

#include "fdw/remote/client.h"

#define BINARY_COLLATION 63
#define LARGEST_PACKET (1024UL * 1024 * 1024)
#define CONNECT_FLAGS (CLIENT_MULTI_STATEMENTS | CLIENT_FOUND_ROWS)

struct Client
{
	MYSQL *mysql;
	MYSQL_RES *result;
	const char *host; /* NULL for a Unix socket */
	const char *socket_path;
	int port;
	const Credentials *credentials;
	SslMode sslmode;
	ClientGiveUp give_up;
	void *give_up_argument;
	bool greeted;
	bool connected;
	bool encrypted;
	int pending;		/* the Call that is under way */
	size_t writes_left; /* at most, until the statement is sent */
};

typedef enum Call
{
	CALL_NONE,
	CALL_CONNECT,
	CALL_SEND,
	CALL_SENT,
	CALL_READ_HEADER,
	CALL_NEXT_RESULT,
	CALL_FETCH
} Call;

static short
poll_socket(int socket, short events, int milliseconds)
{
	struct pollfd entry = {.fd = socket, .events = events};

	return (short) (poll(&entry, 1, milliseconds) > 0 ? entry.revents : 0);
}

#ifdef LIBMARIADB

/* Name lookup, TLS and our signal handlers all run on the library's own stack. */
#define COROUTINE_STACK_SIZE ((size_t) 256 * 1024)

/* No plugin that would log in as the PostgreSQL host, such as Kerberos. */
#define HASHING_PLUGINS                                                                \
	"mysql_native_password,caching_sha2_password,sha256_password,client_ed25519,parsec"
#define CLEARTEXT_PLUGINS "mysql_clear_password,dialog"

static Client *connecting; /* for wait_in_handshake, which gets no argument */

static int
wait_in_handshake(my_socket socket, my_bool is_read, int timeout)
{
	while (connecting && !connecting->give_up(connecting->give_up_argument))
	{
		if (poll_socket(socket, is_read ? POLLIN : POLLOUT, 20))
			return 1;
	}
	errno = ETIMEDOUT;
	return 0;
}

static bool
set_verification(Client *client, my_bool verify)
{
	return mysql_options(client->mysql, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &verify) == 0;
}

static bool
set_library_options(Client *client)
{
	SslMode mode = client->sslmode;
	my_bool use_tls = (my_bool) (mode != SSL_DISABLE);
	size_t stack_size = COROUTINE_STACK_SIZE;

	return mysql_options(client->mysql, MYSQL_OPT_NONBLOCK, &stack_size) == 0 &&
		   mysql_optionsv(client->mysql, MARIADB_OPT_IO_WAIT, wait_in_handshake) == 0 &&
		   mysql_options(client->mysql, MARIADB_OPT_RESTRICTED_AUTH,
						 mode >= SSL_REQUIRE ? HASHING_PLUGINS "," CLEARTEXT_PLUGINS :
											   HASHING_PLUGINS) == 0 &&
		   mysql_options(client->mysql, MYSQL_OPT_SSL_ENFORCE, &use_tls) == 0 &&
		   set_verification(client, use_tls);
}

static int
suspend(Client *client, Call call, int events)
{
	client->pending = call;
	return (events & MYSQL_WAIT_WRITE) ? CLIENT_WAIT_WRITE : CLIENT_WAIT_READ;
}

static int
conclude(Client *client, Call call, int events, bool failed)
{
	if (events != 0)
		return suspend(client, call, events);
	client->pending = CALL_NONE;
	return failed ? CLIENT_FAILED : CLIENT_DONE;
}

/* Protocol 10: version, connection id, 8 bytes of salt, a filler, capabilities. */
static bool
greeting_offers_tls(const unsigned char *payload, size_t length)
{
	const unsigned char *version_end = memchr(payload, '\0', length);

	return version_end && payload[0] == 10 && version_end + 16 <= payload + length &&
		   ((version_end[15] << 8) & CLIENT_SSL) != 0;
}

static void
forgo_tls(Client *client)
{
	my_bool no = false;

	(void) set_verification(client, false);
	(void) mysql_ssl_set(client->mysql, NULL, NULL, NULL, NULL, NULL);
	(void) mysql_options(client->mysql, MYSQL_OPT_SSL_CRL, NULL);
	(void) mysql_options(client->mysql, MYSQL_OPT_SSL_ENFORCE, &no);
}

/*
 * Asked for TLS without a check of the host name, the library goes on if the
 * server has none, and may then send the password in clear.  So every mode
 * starts out with that check, and is relaxed once the greeting has been seen
 * here, before the library reads it.
 */
static int
await_greeting(Client *client)
{
	int socket = ms_client_socket(client);
	short events = poll_socket(socket, POLLIN, 0);
	struct timeval instant = {.tv_usec = 1};
	unsigned char greeting[128];
	ssize_t length;

	/* From 3.4 on, the library checks the chain only together with the name. */
	SslMode needs_check =
		mysql_get_client_version() < 30400 ? SSL_VERIFY_FULL : SSL_VERIFY_CA;

	if (events == 0)
		return CLIENT_WAIT_READ;
	if (events & (POLLERR | POLLHUP))
		return CLIENT_DONE; /* the library reports it, or tries the next address */

	length = recv(socket, greeting, sizeof(greeting), MSG_PEEK | MSG_DONTWAIT);
	if (length > 0 && length < (ssize_t) sizeof(greeting) && length < greeting[0] + 4)
		return CLIENT_WAIT_MOMENT;
	if (length > 4 && greeting_offers_tls(greeting + 4, length - 4))
	{
		if (client->sslmode < needs_check)
			(void) set_verification(client, false);
	}
	else if (client->sslmode < SSL_REQUIRE)
		forgo_tls(client);

	/* The socket blocks during the handshake; this leads to wait_in_handshake. */
	(void) setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &instant, sizeof(instant));
	client->greeted = true;
	return CLIENT_DONE;
}

/*
 * Given no root certificate, the library parses the system's bundle of them for
 * every connection, although nothing is verified.  That takes five times as
 * long as the handshake, and only OpenSSL's environment can prevent it.
 */
static int
continue_connect(Client *client, MYSQL **outcome)
{
	const char *variable = "SSL_CERT_FILE";
	const char *bundle = getenv(variable);
	char *saved = bundle ? strdup(bundle) : NULL;
	int events;

	(void) setenv(variable, "/dev/null", true);
	events = mysql_real_connect_cont(outcome, client->mysql, MYSQL_WAIT_READ);
	(void) (saved ? setenv(variable, saved, true) : unsetenv(variable));
	free(saved);
	return events;
}

static int
library_connect(Client *client)
{
	MYSQL *outcome = NULL;
	int events;

	if (client->pending && !client->greeted)
	{
		int status = await_greeting(client);

		if (status != CLIENT_DONE)
			return status;
	}

	connecting = client;
	if (client->pending)
		events = continue_connect(client, &outcome);
	else
		events = mysql_real_connect_start(
			&outcome, client->mysql, client->host, client->credentials->user,
			client->credentials->password, NULL, client->port, client->socket_path,
			CONNECT_FLAGS);
	connecting = NULL;

	/* The library leaves the socket blocking, which TLS reads would then do. */
	if (events != 0 || outcome)
		(void) fcntl(ms_client_socket(client), F_SETFL, O_NONBLOCK);
	if (events != 0 && !client->greeted)
		events = MYSQL_WAIT_READ;
	return conclude(client, CALL_CONNECT, events, outcome == NULL);
}

static int
library_query(Client *client, const char *sql, size_t length)
{
	int error = 0;
	my_bool failed = false;
	int events;

	if (client->pending == CALL_NONE || client->pending == CALL_SEND)
	{
		events = client->pending ?
					 mysql_send_query_cont(&error, client->mysql, MYSQL_WAIT_WRITE) :
					 mysql_send_query_start(&error, client->mysql, sql, length);
		if (events != 0 || error != 0)
			return conclude(client, CALL_SEND, events, error != 0);

		/* There is no use in looking for the reply yet. */
		return suspend(client, CALL_SENT, MYSQL_WAIT_READ);
	}

	events = client->pending == CALL_SENT ?
				 mysql_read_query_result_start(&failed, client->mysql) :
				 mysql_read_query_result_cont(&failed, client->mysql, MYSQL_WAIT_READ);
	return conclude(client, CALL_READ_HEADER, events, failed);
}

static int
library_next_result(Client *client)
{
	int error = 0;
	int events = client->pending ?
					 mysql_next_result_cont(&error, client->mysql, MYSQL_WAIT_READ) :
					 mysql_next_result_start(&error, client->mysql);

	return conclude(client, CALL_NEXT_RESULT, events, error != 0);
}

static int
library_fetch(Client *client, MYSQL_ROW *row)
{
	int events = client->pending ?
					 mysql_fetch_row_cont(row, client->result, MYSQL_WAIT_READ) :
					 mysql_fetch_row_start(row, client->result);

	return conclude(client, CALL_FETCH, events, false);
}

/* Lets a suspended call fail, so that it frees what it holds. */
static void
library_unwind(Client *client)
{
	MYSQL *mysql = client->mysql;
	MYSQL *outcome;
	MYSQL_ROW row;
	my_bool failed;
	int error;
	int events;

	do
	{
		(void) shutdown(ms_client_socket(client), SHUT_RDWR);
		if (client->pending == CALL_CONNECT)
			events = mysql_real_connect_cont(&outcome, mysql, MYSQL_WAIT_TIMEOUT);
		else if (client->pending == CALL_SEND)
			events = mysql_send_query_cont(&error, mysql, MYSQL_WAIT_TIMEOUT);
		else if (client->pending == CALL_READ_HEADER)
			events = mysql_read_query_result_cont(&failed, mysql, MYSQL_WAIT_TIMEOUT);
		else if (client->pending == CALL_NEXT_RESULT)
			events = mysql_next_result_cont(&error, mysql, MYSQL_WAIT_TIMEOUT);
		else if (client->pending == CALL_FETCH)
			events = mysql_fetch_row_cont(&row, client->result, MYSQL_WAIT_TIMEOUT);
		else
			events = 0;
	} while (events != 0);
}

/* Its waits ask give_up, so it needs no timeout. */
void
ms_client_expect_binlog(Client *client)
{
}

int
ms_client_open_binlog(Client *client, const char *file, uint32_t offset,
					  uint32_t replica_id)
{
	MARIADB_RPL *dump;
	bool failed;

	connecting = client;
	dump = mariadb_rpl_init(client->mysql); /* this runs a query */
	failed = dump == NULL ||
			 mariadb_rpl_optionsv(dump, MARIADB_RPL_FILENAME, file, strlen(file)) ||
			 mariadb_rpl_optionsv(dump, MARIADB_RPL_START, (unsigned long) offset) ||
			 mariadb_rpl_optionsv(dump, MARIADB_RPL_SERVER_ID, replica_id) ||
			 mariadb_rpl_open(dump);
	connecting = NULL;
	mariadb_rpl_close(dump);
	return failed ? CLIENT_FAILED : CLIENT_DONE;
}

/* The library's own decoder does not know all of MySQL's events. */
int
ms_client_read_binlog(Client *client, const unsigned char **event, size_t *length)
{
	unsigned long size;

	connecting = client;
	size = mysql_net_read_packet(client->mysql);
	connecting = NULL;
	if (size == packet_error || size == 0 || client->mysql->net.read_pos[0] != 0)
		return CLIENT_FAILED;
	*event = client->mysql->net.read_pos + 1;
	*length = size - 1;
	return CLIENT_DONE;
}

int
ms_client_socket(const Client *client)
{
	return mysql_get_socket(client->mysql);
}

#else /* Oracle's libmysqlclient */

/* A statement this short fits any socket's empty buffer. */
#define WRITTEN_AT_ONCE 4096

static bool
set_library_options(Client *client)
{
	static const unsigned int modes[] = {[SSL_DISABLE] = SSL_MODE_DISABLED,
										 [SSL_ALLOW] = SSL_MODE_PREFERRED,
										 [SSL_PREFER] = SSL_MODE_PREFERRED,
										 [SSL_REQUIRE] = SSL_MODE_REQUIRED,
										 [SSL_VERIFY_CA] = SSL_MODE_VERIFY_CA,
										 [SSL_VERIFY_FULL] = SSL_MODE_VERIFY_IDENTITY};
	bool yes = true;

	/* No other plugin is loaded: some, like Kerberos, log in as the PostgreSQL host. */
	(void) mysql_client_find_plugin(client->mysql, "mysql_native_password",
									MYSQL_CLIENT_AUTHENTICATION_PLUGIN);

	return mysql_options(client->mysql, MYSQL_PLUGIN_DIR, "/dev/null") == 0 &&
		   mysql_options(client->mysql, MYSQL_OPT_SSL_MODE, &modes[client->sslmode]) ==
			   0 &&
		   mysql_options(client->mysql, MYSQL_OPT_GET_SERVER_PUBLIC_KEY, &yes) == 0;
}

static int
conclude(Client *client, Call call, enum net_async_status status)
{
	client->pending = status == NET_ASYNC_NOT_READY ? call : CALL_NONE;
	if (status == NET_ASYNC_NOT_READY)
		return CLIENT_WAIT_READ;
	return status == NET_ASYNC_ERROR ? CLIENT_FAILED : CLIENT_DONE;
}

/* The library does not say what it waits for, and at times it is for nothing. */
static int
library_connect(Client *client)
{
	int status = conclude(client, CALL_CONNECT,
						  mysql_real_connect_nonblocking(
							  client->mysql, client->host, client->credentials->user,
							  client->credentials->password, NULL, client->port,
							  client->socket_path, CONNECT_FLAGS));

	client->greeted = client->mysql->server_version != NULL;
	return status > 0 ? status | CLIENT_WAIT_MOMENT : status;
}

static int
library_query(Client *client, const char *sql, size_t length)
{
	int status;

	if (!client->pending)
		client->writes_left = length / WRITTEN_AT_ONCE;
	status = conclude(client, CALL_SEND,
					  mysql_real_query_nonblocking(client->mysql, sql, length));
	if (status <= 0 || client->writes_left == 0)
		return status;
	if (!poll_socket(ms_client_socket(client), POLLOUT, 0))
		return status | CLIENT_WAIT_WRITE;

	/* It may have got stuck writing, just before the buffer emptied. */
	client->writes_left--;
	return status | CLIENT_WAIT_MOMENT;
}

static int
library_next_result(Client *client)
{
	return conclude(client, CALL_NEXT_RESULT,
					mysql_next_result_nonblocking(client->mysql));
}

/*
 * The library reports any error among the rows as "commands out of sync".  If
 * the server sent one, it is still in the buffer: 0xff, number, '#', SQLSTATE
 * and message.
 */
static void
restore_error(NET *net)
{
	const char *packet = (const char *) net->read_pos;

	if (net->vio == NULL || net->read_pos[0] != 0xff || packet[3] != '#')
	{
		net->last_errno = CR_SERVER_LOST;
		snprintf(net->last_error, sizeof(net->last_error), "Lost connection to server");
		return;
	}
	net->last_errno = net->read_pos[1] | net->read_pos[2] << 8;
	snprintf(net->sqlstate, sizeof(net->sqlstate), "%.5s", packet + 4);
	snprintf(net->last_error, sizeof(net->last_error), "%.500s", packet + 9);
}

static int
library_fetch(Client *client, MYSQL_ROW *row)
{
	int status =
		conclude(client, CALL_FETCH, mysql_fetch_row_nonblocking(client->result, row));

	if (status <= 0 && *row == NULL &&
		mysql_errno(client->mysql) == CR_COMMANDS_OUT_OF_SYNC)
		restore_error(&client->mysql->net);
	return status;
}

static void
library_unwind(Client *client)
{
	(void) shutdown(ms_client_socket(client), SHUT_RDWR);
}

void
ms_client_expect_binlog(Client *client)
{
	unsigned int seconds = CLIENT_BINLOG_PATIENCE;

	(void) mysql_options(client->mysql, MYSQL_OPT_READ_TIMEOUT, &seconds);
}

int
ms_client_open_binlog(Client *client, const char *file, uint32_t offset,
					  uint32_t replica_id)
{
	MYSQL_RPL dump = {
		.file_name = file, .start_position = offset, .server_id = replica_id};

	return mysql_binlog_open(client->mysql, &dump) ? CLIENT_FAILED : CLIENT_DONE;
}

int
ms_client_read_binlog(Client *client, const unsigned char **event, size_t *length)
{
	MYSQL_RPL dump = {};

	if (mysql_binlog_fetch(client->mysql, &dump) != 0 || dump.size == 0)
		return CLIENT_FAILED;
	*event = dump.buffer + 1;
	*length = dump.size - 1;
	return CLIENT_DONE;
}

int
ms_client_socket(const Client *client)
{
	return client->mysql->net.vio ? client->mysql->net.fd : -1;
}

#endif

static bool
set_file(Client *client, enum mysql_option option, const char *path)
{
	return path == NULL || client->sslmode == SSL_DISABLE ||
		   mysql_options(client->mysql, option, path) == 0;
}

static bool
set_options(Client *client)
{
	const Credentials *credentials = client->credentials;
	MYSQL *mysql = client->mysql;
	unsigned int no_local_files = 0;
	unsigned long largest_packet = LARGEST_PACKET;

	/* Left to itself, the library takes "localhost" to mean its default socket. */
	unsigned int protocol = client->host ? MYSQL_PROTOCOL_TCP : MYSQL_PROTOCOL_SOCKET;

	return mysql_options(mysql, MYSQL_OPT_PROTOCOL, &protocol) == 0 &&
		   mysql_options(mysql, MYSQL_OPT_LOCAL_INFILE, &no_local_files) == 0 &&
		   mysql_options(mysql, MYSQL_OPT_MAX_ALLOWED_PACKET, &largest_packet) == 0 &&
		   mysql_options(mysql, MYSQL_SET_CHARSET_NAME, "utf8mb4") == 0 &&
		   mysql_options4(mysql, MYSQL_OPT_CONNECT_ATTR_ADD, "program_name",
						  "mysql_shard_fdw") == 0 &&
		   set_file(client, MYSQL_OPT_SSL_CA, credentials->sslrootcert) &&
		   set_file(client, MYSQL_OPT_SSL_CRL, credentials->sslcrl) &&
		   set_file(client, MYSQL_OPT_SSL_CERT, credentials->sslcert) &&
		   set_file(client, MYSQL_OPT_SSL_KEY, credentials->sslkey) &&
		   set_library_options(client);
}

Client *
ms_client_create(const char *host, int port, const Credentials *credentials,
				 ClientGiveUp give_up, void *argument)
{
	Client *client = calloc(1, sizeof(Client));

	if (client == NULL)
		return NULL;
	if (host[0] == '/')
		client->socket_path = host;
	else
		client->host = host;
	client->port = port;
	client->credentials = credentials;
	client->sslmode = client->host ? credentials->sslmode : SSL_DISABLE; /* as libpq */
	client->give_up = give_up;
	client->give_up_argument = argument;
	client->mysql = mysql_init(NULL);
	if (client->mysql == NULL || !set_options(client))
	{
		mysql_close(client->mysql);
		free(client);
		return NULL;
	}
	return client;
}

void
ms_client_close(Client *client)
{
	if (client->pending || client->result)
		library_unwind(client);
	mysql_close(client->mysql);
	if (client->result)
	{
		client->result->handle = NULL; /* or it would read on to the last row */
		mysql_free_result(client->result);
	}
	free(client);
}

void
ms_client_hang_up(Client *client)
{
	static const char quit[] = {1, 0, 0, 0, COM_QUIT};
	int socket = ms_client_socket(client);

	/* This keeps an "aborted connection" out of the server's log. */
	if (client->connected && !client->encrypted)
		(void) send(socket, quit, sizeof(quit), MSG_DONTWAIT);
	(void) shutdown(socket, SHUT_RDWR);
}

int
ms_client_connect(Client *client)
{
	int status = library_connect(client);

	if (status == CLIENT_DONE)
	{
		client->greeted = client->connected = true;
		client->encrypted = ms_client_cipher(client) != NULL;

		/* Programs that the backend starts must not inherit the session. */
		(void) fcntl(ms_client_socket(client), F_SETFD, FD_CLOEXEC);
	}
	return status;
}

static int
open_result(Client *client, int status)
{
	if (status != CLIENT_DONE || mysql_field_count(client->mysql) == 0)
		return status;
	client->result = mysql_use_result(client->mysql);
	return client->result ? CLIENT_DONE : CLIENT_FAILED;
}

int
ms_client_query(Client *client, const char *sql, size_t length)
{
	return open_result(client, library_query(client, sql, length));
}

bool
ms_client_has_next_result(const Client *client)
{
	return mysql_more_results(client->mysql);
}

int
ms_client_next_result(Client *client)
{
	return open_result(client, library_next_result(client));
}

bool
ms_client_prompt(Client *client, const char *sql)
{
	MYSQL *mysql = client->mysql;
	bool sent;

	/* Neither library would send anything while a result is still to come. */
	mysql->server_status &= ~SERVER_MORE_RESULTS_EXISTS;
	sent = mysql_send_query(mysql, sql, strlen(sql)) == 0;
	mysql->server_status |= SERVER_MORE_RESULTS_EXISTS;
	return sent;
}

int
ms_client_fetch(Client *client, char ***values)
{
	int status = library_fetch(client, values);

	if (status > 0 || (status == CLIENT_DONE && *values != NULL))
		return status;

	/* A stream that was cut ends just like a whole one, but for the error number. */
	if (mysql_errno(client->mysql) != 0)
		status = CLIENT_FAILED;
	mysql_free_result(client->result);
	client->result = NULL;
	return status;
}

int
ms_client_column_count(const Client *client)
{
	return client->result ? (int) mysql_num_fields(client->result) : 0;
}

unsigned long *
ms_client_lengths(const Client *client)
{
	return client->result->lengths;
}

static RemoteKind
string_kind(const MYSQL_FIELD *field)
{
	if (field->flags & ENUM_FLAG)
		return REMOTE_ENUM;
	if (field->flags & SET_FLAG)
		return REMOTE_SET;
	if (field->charsetnr == BINARY_COLLATION)
		return REMOTE_BINARY;

	/* MariaDB's UUID and INET types pass for CHAR, but for this flag. */
	if (field->type == MYSQL_TYPE_STRING && (field->flags & UNSIGNED_FLAG))
		return REMOTE_NATIVE_TEXT;
	return REMOTE_TEXT;
}

static RemoteKind
field_kind(const MYSQL_FIELD *field)
{
	switch (field->type)
	{
		case MYSQL_TYPE_NULL:
			return REMOTE_NULL;
		case MYSQL_TYPE_TINY:
		case MYSQL_TYPE_SHORT:
		case MYSQL_TYPE_INT24:
		case MYSQL_TYPE_LONG:
		case MYSQL_TYPE_LONGLONG:
			return REMOTE_INTEGER;
		case MYSQL_TYPE_DECIMAL:
		case MYSQL_TYPE_NEWDECIMAL:
			return REMOTE_DECIMAL;
		case MYSQL_TYPE_FLOAT:
			return REMOTE_FLOAT;
		case MYSQL_TYPE_DOUBLE:
			return REMOTE_DOUBLE;
		case MYSQL_TYPE_BIT:
			return REMOTE_BIT;
		case MYSQL_TYPE_YEAR:
			return REMOTE_YEAR;
		case MYSQL_TYPE_DATE:
		case MYSQL_TYPE_NEWDATE:
			return REMOTE_DATE;
		case MYSQL_TYPE_DATETIME:
			return REMOTE_DATETIME;
		case MYSQL_TYPE_TIMESTAMP:
			return REMOTE_TIMESTAMP;
		case MYSQL_TYPE_TIME:
			return REMOTE_TIME;
		case MYSQL_TYPE_JSON:
			return REMOTE_JSON;
		case MYSQL_TYPE_GEOMETRY:
			return REMOTE_GEOMETRY;
		default:
			return string_kind(field);
	}
}

static uint32_t
integer_bits(enum enum_field_types type)
{
	return type == MYSQL_TYPE_TINY	? 8 :
		   type == MYSQL_TYPE_SHORT ? 16 :
		   type == MYSQL_TYPE_INT24 ? 24 :
		   type == MYSQL_TYPE_LONG	? 32 :
									  64;
}

void
ms_client_column(const Client *client, int position, RemoteColumn *column)
{
	const MYSQL_FIELD *field = &client->result->fields[position];
	RemoteType type = {.length = (uint32_t) field->length,
					   .kind = field_kind(field),
					   .not_null = (field->flags & NOT_NULL_FLAG) != 0};
	bool numeric = false;

	switch ((RemoteKind) type.kind)
	{
		case REMOTE_INTEGER:
			type.length = integer_bits(field->type);
			numeric = true;
			break;
		case REMOTE_DECIMAL:
			/* The header counts the point and the sign. */
			type.length -= (field->decimals > 0) + !(field->flags & UNSIGNED_FLAG);
			type.scale = field->decimals;
			numeric = true;
			break;
		case REMOTE_FLOAT:
		case REMOTE_DOUBLE:
			type.scale = field->decimals > 30 ? REMOTE_FREE_SCALE : field->decimals;
			numeric = true;
			break;
		case REMOTE_DATETIME:
		case REMOTE_TIMESTAMP:
		case REMOTE_TIME:
			type.scale = field->decimals > 6 ? 6 : field->decimals;
			break;
		case REMOTE_TEXT:
		case REMOTE_ENUM:
		case REMOTE_SET:
		case REMOTE_NATIVE_TEXT:
			type.collation = field->charsetnr;
			break;
		default:
			break;
	}
	type.is_unsigned = numeric && (field->flags & UNSIGNED_FLAG);
	type.zerofill = numeric && (field->flags & ZEROFILL_FLAG);
	type.fixed_width = field->type == MYSQL_TYPE_STRING &&
					   (type.kind == REMOTE_TEXT || type.kind == REMOTE_BINARY);

	column->name = field->name;
	column->type = type;
	column->indexed =
		(field->flags & (PRI_KEY_FLAG | UNIQUE_KEY_FLAG | MULTIPLE_KEY_FLAG)) != 0;
}

uint64_t
ms_client_affected_rows(const Client *client)
{
	return mysql_affected_rows(client->mysql);
}

int
ms_client_warning_count(const Client *client)
{
	return (int) mysql_warning_count(client->mysql);
}

int
ms_client_error_number(const Client *client)
{
	unsigned int number = mysql_errno(client->mysql);

	/* Connector/C has a second range for its own errors. */
	if (number == 0 || (number >= 5000 && number < 6000))
		return CR_UNKNOWN_ERROR;
	return (int) number;
}

const char *
ms_client_error_message(const Client *client)
{
	return mysql_error(client->mysql);
}

const char *
ms_client_sqlstate(const Client *client)
{
	return mysql_sqlstate(client->mysql);
}

bool
ms_client_was_greeted(const Client *client)
{
	return client->greeted;
}

unsigned long
ms_client_connection_id(const Client *client)
{
	return mysql_thread_id(client->mysql);
}

const char *
ms_client_server_version(const Client *client)
{
	return mysql_get_server_info(client->mysql);
}

const char *
ms_client_cipher(const Client *client)
{
	return mysql_get_ssl_cipher(client->mysql);
}
