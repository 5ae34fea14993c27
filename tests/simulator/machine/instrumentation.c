/* The calls that gcc and clang put into code compiled with -fsanitize=thread. Each goes to the model. */
#include "machine/builtins.h"
#include "machine/runtime.h"

#define HOOK(type, name, ...) REPLACE(type, __tsan_##name, __VA_ARGS__)

uint64_t atom_read(struct atom atom)
{
	switch (atom.size) {
	case 1:
		return *(uint8_t *)atom.address;
	case 2:
		return *(uint16_t *)atom.address;
	case 4:
		return *(uint32_t *)atom.address;
	default:
		return *(uint64_t *)atom.address;
	}
}

/* The low bytes come first. */
void atom_write(struct atom atom, uint64_t value)
{
	memcpy(atom.address, &value, atom.size);
}

void atom_update(struct atom atom, enum update update, uint64_t operand)
{
	const uint64_t old = atom_read(atom);
	const uint64_t results[] = {
		[UPDATE_EXCHANGE] = operand,  [UPDATE_ADD] = old + operand, [UPDATE_SUB] = old - operand,
		[UPDATE_AND] = old & operand, [UPDATE_OR] = old | operand,  [UPDATE_XOR] = old ^ operand,
	};

	atom_write(atom, results[update]);
}

#define ACCESS(name, size, writes, ...)                      \
	HOOK(void, name, const void *address, ##__VA_ARGS__) \
	{                                                    \
		ENTER();                                     \
		model_access(address, size, writes);         \
	}

#define PLAIN(size)                               \
	ACCESS(read##size, size, false)           \
	ACCESS(write##size, size, true)           \
	ACCESS(unaligned_read##size, size, false) \
	ACCESS(unaligned_write##size, size, true)

PLAIN(1)
PLAIN(2)
PLAIN(4)
PLAIN(8)
PLAIN(16)
ACCESS(read_range, size, false, size_t size)
ACCESS(write_range, size, true, size_t size)
ACCESS(vptr_read, sizeof(void *), false)
ACCESS(vptr_update, sizeof(void *), true)

#define UPDATE(bits, name, update)                                                                  \
	HOOK(uint##bits##_t, atomic##bits##_##name, uint##bits##_t *object, uint##bits##_t operand, \
	     memory_order order)                                                                    \
	{                                                                                           \
		ENTER();                                                                            \
		return model_update(ATOM(object), update, operand, order);                          \
	}

#define COMPARE_EXCHANGE(bits, name, weak)                                                                           \
	HOOK(int, atomic##bits##_compare_exchange_##name, uint##bits##_t *object, uint##bits##_t *expected,          \
	     uint##bits##_t desired, memory_order success, memory_order failure)                                     \
	{                                                                                                            \
		const uint##bits##_t hoped = *expected;                                                              \
                                                                                                                     \
		ENTER();                                                                                             \
		if ((weak) && model_spurious()) {                                                                    \
			*expected = model_load(ATOM(object), failure);                                               \
			return false;                                                                                \
		}                                                                                                    \
		const uint##bits##_t found = model_compare_exchange(ATOM(object), hoped, desired, success, failure); \
                                                                                                                     \
		if (found != hoped)                                                                                  \
			*expected = found;                                                                           \
		return found == hoped;                                                                               \
	}

#define ATOMIC(bits)                                                                                               \
	HOOK(uint##bits##_t, atomic##bits##_load, uint##bits##_t *object, memory_order order)                      \
	{                                                                                                          \
		ENTER();                                                                                           \
		return model_load(ATOM(object), order);                                                            \
	}                                                                                                          \
	HOOK(void, atomic##bits##_store, uint##bits##_t *object, uint##bits##_t value, memory_order order)         \
	{                                                                                                          \
		ENTER();                                                                                           \
		model_store(ATOM(object), value, order);                                                           \
	}                                                                                                          \
	HOOK(uint##bits##_t, atomic##bits##_compare_exchange_val, uint##bits##_t *object, uint##bits##_t expected, \
	     uint##bits##_t desired, memory_order success, memory_order failure)                                   \
	{                                                                                                          \
		ENTER();                                                                                           \
		return model_compare_exchange(ATOM(object), expected, desired, success, failure);                  \
	}                                                                                                          \
	COMPARE_EXCHANGE(bits, strong, false)                                                                      \
	COMPARE_EXCHANGE(bits, weak, true)                                                                         \
	UPDATE(bits, exchange, UPDATE_EXCHANGE)                                                                    \
	UPDATE(bits, fetch_add, UPDATE_ADD)                                                                        \
	UPDATE(bits, fetch_sub, UPDATE_SUB)                                                                        \
	UPDATE(bits, fetch_and, UPDATE_AND)                                                                        \
	UPDATE(bits, fetch_or, UPDATE_OR)                                                                          \
	UPDATE(bits, fetch_xor, UPDATE_XOR)

ATOMIC(8)
ATOMIC(16)
ATOMIC(32)
ATOMIC(64)

HOOK(void, atomic_thread_fence, memory_order order)
{
	ENTER();
	model_fence(order);
}

HOOK(void, func_entry, const void *caller)
{
	now_ns += costs.call_ns;
	if (self->depth++ < MAX_CALLS)
		self->calls[self->depth - 1] = caller;
}

HOOK(void, func_exit, void)
{
	self->depth--;
}

#define NEEDLESS(name)         \
	HOOK(void, name, void) \
	{                      \
	}

NEEDLESS(init)
NEEDLESS(atomic_signal_fence)

void machine_pause(void)
{
	now_ns += costs.pause_ns;
}

void machine_prefetch(const void *address, int for_write, ...)
{
	ENTER();
	model_prefetch(address, for_write);
}
