/*
 * client.h
 *		One non-blocking face for MariaDB Connector/C and libmysqlclient.
 *
 * Free of PostgreSQL's and MySQL's headers, which clash.  No call here raises.
 */
#ifndef MS_REMOTE_CLIENT_H
#define MS_REMOTE_CLIENT_H

#include <stddef.h>

#include "fdw/remote/column.h"

typedef struct Client Client;

typedef enum SslMode
{
	SSL_DISABLE,
	SSL_ALLOW,
	SSL_PREFER,
	SSL_REQUIRE,
	SSL_VERIFY_CA,
	SSL_VERIFY_FULL
} SslMode;

typedef struct Credentials
{
	const char *user;
	const char *password;
	SslMode sslmode;
	const char *sslrootcert; /* the four files may be NULL */
	const char *sslcrl;
	const char *sslcert;
	const char *sslkey;
} Credentials;

/*
 * A call is done, has failed, or returns the CLIENT_WAIT bits.  It is then to
 * be repeated once any of those has come to pass.
 */
#define CLIENT_FAILED (-1)
#define CLIENT_DONE 0
#define CLIENT_WAIT_READ 0x01
#define CLIENT_WAIT_WRITE 0x02
#define CLIENT_WAIT_MOMENT 0x04 /* a millisecond or so */

/*
 * Connector/C cannot suspend a TLS handshake, and waits inside the call.  It
 * asks this function, often, whether to give up.
 */
typedef bool (*ClientGiveUp)(void *argument);

/* Keeps the pointers; a host that starts with a slash is a Unix socket. */
extern Client *ms_client_create(const char *host, int port,
								const Credentials *credentials, ClientGiveUp give_up,
								void *argument);

/* Never waits, whatever is under way. */
extern void ms_client_close(Client *client);

/* Ends an idle connection from a signal handler; it must still be closed. */
extern void ms_client_hang_up(Client *client);

extern int ms_client_connect(Client *client);

/* Sends statements, which must stay in place, and reads the first one's header. */
extern int ms_client_query(Client *client, const char *sql, size_t length);
extern bool ms_client_has_next_result(const Client *client);
extern int ms_client_next_result(Client *client);

/*
 * While ms_client_next_result waits for a server that is idle, sends a short
 * statement.  Its reply is then read as the next result.
 */
extern bool ms_client_prompt(Client *client, const char *sql);

/* The current result; one without columns has no rows to fetch. */
extern int ms_client_column_count(const Client *client);
extern void ms_client_column(const Client *client, int position, RemoteColumn *column);
extern unsigned long *ms_client_lengths(const Client *client);
extern uint64_t ms_client_affected_rows(const Client *client);

/* Sets *values to NULL after the last row. */
extern int ms_client_fetch(Client *client, char ***values);
extern int ms_client_warning_count(const Client *client);

/*
 * Turns an idle connection into a stream of binlog events, for good.  These
 * two calls wait, until data arrives or give_up says otherwise; libmysqlclient
 * never asks, and fails after CLIENT_BINLOG_PATIENCE seconds of silence.
 */
#define CLIENT_BINLOG_PATIENCE 15
extern void ms_client_expect_binlog(Client *client); /* before it connects */
extern int ms_client_open_binlog(Client *client, const char *file, uint32_t offset,
								 uint32_t replica_id);
extern int ms_client_read_binlog(Client *client, const unsigned char **event,
								 size_t *length);

extern int ms_client_error_number(const Client *client);
extern const char *ms_client_error_message(const Client *client);
extern const char *ms_client_sqlstate(const Client *client);

extern int ms_client_socket(const Client *client);
extern bool ms_client_was_greeted(const Client *client);
extern unsigned long ms_client_connection_id(const Client *client);
extern const char *ms_client_server_version(const Client *client);
extern const char *ms_client_cipher(const Client *client); /* NULL without TLS */

#endif
