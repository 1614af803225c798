/*
 * options.c
 *		The options that say how to connect, and how long to wait.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_foreign_server.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_user_mapping.h"
#include "commands/defrem.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/formatting.h"
#include "utils/guc.h"

#include "fdw/remote/remote.h"
#include "fdw/remote/settings.h"

/* The longest timeout that MySQL accepts: a year. */
#define MAX_TIMEOUT_SECONDS 31'536'000

/* In the order of SslMode and ReadFrom. */
static const char *const ssl_modes[] = {"disable",	 "allow",		"prefer", "require",
										"verify-ca", "verify-full", NULL};
static const char *const read_sources[] = {"prefer-replica", "replica", "primary",
										   NULL};

static Micros
parse_duration(DefElem *option)
{
	const char *text = defGetString(option);
	double seconds;

	if (!parse_real(asc_tolower(text, strlen(text)), &seconds, GUC_UNIT_S, NULL) ||
		seconds < 0 || seconds > MAX_TIMEOUT_SECONDS)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for option \"%s\": \"%s\"", option->defname, text),
			errhint("Give a duration of up to a year, such as '500ms', '30s' or "
					"'5min', or '0' for no limit."));
	return seconds == 0 ? NEVER : (Micros) ceil(seconds * SECOND);
}

static void
check_duration(DefElem *option)
{
	(void) parse_duration(option);
}

static void
check_sslmode(DefElem *option)
{
	(void) ms_option_choice(option, ssl_modes);
}

static void
check_read_from(DefElem *option)
{
	(void) ms_option_choice(option, read_sources);
}

static void
check_max_connections(DefElem *option)
{
	(void) ms_option_integer(option, 1, MAX_CONNECTIONS_PER_HOST);
}

static void
check_file(DefElem *option)
{
	if (!superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("option \"%s\" is superuser-only", option->defname),
				errdetail("It names a file of the PostgreSQL host."),
				errhint("Only a superuser may create or alter an object that has it."));
}

static void
check_password_required(DefElem *option)
{
	if (!ms_option_bool(list_make1(option), option->defname, true) && !superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("password_required 'false' is superuser-only"),
				errhint("Only a superuser may create or alter a user mapping that has "
						"it."));
}

const OptionSpec ms_remote_options[] = {
	{"user", UserMappingRelationId, NULL},
	{"password", UserMappingRelationId, NULL},
	{"password_required", UserMappingRelationId, check_password_required},
	{"sslcert", UserMappingRelationId, check_file},
	{"sslkey", UserMappingRelationId, check_file},
	{"sslmode", ForeignServerRelationId, check_sslmode},
	{"sslrootcert", ForeignServerRelationId, check_file},
	{"sslcrl", ForeignServerRelationId, check_file},
	{"sslcert", ForeignServerRelationId, check_file},
	{"sslkey", ForeignServerRelationId, check_file},
	{"max_connections", ForeignServerRelationId, check_max_connections},
	{"connect_timeout", ForeignServerRelationId, check_duration},
	{"silence_timeout", ForeignServerRelationId, check_duration},
	{"lock_timeout", ForeignServerRelationId, check_duration},
	{"hold_timeout", ForeignServerRelationId, check_duration},
	{"idle_timeout", ForeignServerRelationId, check_duration},
	{"updatable", ForeignServerRelationId, ms_check_bool},
	{"updatable", ForeignTableRelationId, ms_check_bool},
	{"read_from", ForeignServerRelationId, check_read_from},
	{"max_replica_lag", ForeignServerRelationId, check_duration},
	{NULL, InvalidOid, NULL}};

static Micros
duration_option(List *options, const char *name, int default_seconds)
{
	DefElem *option = ms_find_option(options, name);

	return option ? parse_duration(option) : default_seconds * SECOND;
}

static int
choice_option(List *options, const char *name, const char *const *choices, int fallback)
{
	DefElem *option = ms_find_option(options, name);

	return option ? ms_option_choice(option, choices) : fallback;
}

static const char *
file_option(List *options, const char *name)
{
	const char *path = ms_option(options, name);

	return path && path[0] ? pstrdup(path) : NULL;
}

/* Never NULL, for which the client library would turn to the environment. */
static const char *
utf8_option(List *options, const char *name)
{
	const char *text = ms_option(options, name);

	return text ? pstrdup(pg_server_to_any(text, (int) strlen(text), PG_UTF8)) : "";
}

void
ms_read_remote_settings(RemoteSettings *settings, List *server_options,
						List *mapping_options)
{
	/* The first of a name counts, so the mapping overrides the server. */
	List *options = list_concat_copy(mapping_options, server_options);
	Credentials *credentials = &settings->credentials;
	DefElem *cap = ms_find_option(options, "max_connections");

	credentials->user = utf8_option(options, "user");
	credentials->password = utf8_option(options, "password");
	credentials->sslmode = choice_option(options, "sslmode", ssl_modes, SSL_PREFER);
	credentials->sslrootcert = file_option(options, "sslrootcert");
	credentials->sslcrl = file_option(options, "sslcrl");
	credentials->sslcert = file_option(options, "sslcert");
	credentials->sslkey = file_option(options, "sslkey");

	/* As in libpq, naming a root certificate asks for it to be used. */
	if (credentials->sslmode == SSL_REQUIRE && credentials->sslrootcert)
		credentials->sslmode = SSL_VERIFY_CA;

	settings->password_required = ms_option_bool(options, "password_required", true);
	settings->updatable = ms_option_bool(options, "updatable", true);
	settings->max_connections =
		cap ? (int) ms_option_integer(cap, 1, MAX_CONNECTIONS_PER_HOST) : 4;
	settings->connect_timeout = duration_option(options, "connect_timeout", 10);
	settings->silence_timeout = duration_option(options, "silence_timeout", 30);
	settings->lock_timeout = duration_option(options, "lock_timeout", 50);
	settings->hold_timeout = duration_option(options, "hold_timeout", 15 * 60);
	settings->idle_timeout = duration_option(options, "idle_timeout", 5 * 60);
	settings->read_from =
		choice_option(options, "read_from", read_sources, READ_PREFER_REPLICA);
	settings->max_replica_lag = duration_option(options, "max_replica_lag", 30);
	settings->lag_must_be_known = ms_find_option(options, "max_replica_lag") != NULL;
}
