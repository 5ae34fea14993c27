/* Sleeping on a 32-bit word: futexes. */
#pragma once

#include "base/compiler.h"

/* Sleeps while the word holds `expected`, until a wake that shares a bit with `bits`. May return for no reason. */
void heddle__futex_wait_bits(atomic_uint *word, unsigned expected, int64_t deadline_ns, unsigned bits);
void heddle__futex_wake_bits(atomic_uint *word, int count, unsigned bits);

/* Sleeps while the word holds `expected`. May return for no reason. */
static inline void futex_wait(atomic_uint *word, unsigned expected, int64_t deadline_ns)
{
	heddle__futex_wait_bits(word, expected, deadline_ns, ~0U);
}

/* Uses only the address, so the word may have been freed. */
static inline void futex_wake(atomic_uint *word, int count)
{
	heddle__futex_wake_bits(word, count, ~0U);
}

static inline void futex_after_fork(void)
{
}
