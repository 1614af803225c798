/*
 * options.c
 *		The options that say how to reach MySQL.
 */
#include "postgres.h"

#include "catalog/pg_user_mapping.h"

#include "fdw/remote/remote.h"

const OptionSpec ms_remote_options[] = {{"user", UserMappingRelationId, NULL},
										{"password", UserMappingRelationId, NULL},
										{NULL}};
