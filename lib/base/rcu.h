/* Read-copy-update for the roster. Each build has its own rcu.c. */
#pragma once

#include <stdbool.h>

/* While this is false there are no grace periods, so nothing that a reader can reach may be freed. */
bool heddle__rcu_usable(void);

void heddle__rcu_read_lock(void);
void heddle__rcu_read_unlock(void);

/* Waits for every read section that has begun. */
void heddle__rcu_synchronize(void);
