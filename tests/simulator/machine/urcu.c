/* liburcu's lock-free stack, whose own code is not instrumented. Its pushes and pops are full barriers. */
#include "machine/runtime.h"

#include <urcu/lfstack.h>

SIMULATE(void, cds_lfs_node_init, struct cds_lfs_node *node)
{
}

SIMULATE(void, __cds_lfs_init, struct __cds_lfs_stack *stack)
{
	ENTER();
	model_access(stack, sizeof(*stack), true);
	stack->head = NULL;
}

SIMULATE(bool, cds_lfs_push, cds_lfs_stack_ptr_t stack, struct cds_lfs_node *node)
{
	ENTER();
	for (uint64_t top = 0, found;; top = found) {
		model_access(node, sizeof(*node), true);
		node->next = (struct cds_lfs_node *)top;
		found = model_compare_exchange(ATOM((uint64_t *)stack._s), top, (uintptr_t)node, memory_order_seq_cst,
					       memory_order_seq_cst);
		if (found == top)
			return top;
	}
}

SIMULATE(struct cds_lfs_head *, __cds_lfs_pop_all, cds_lfs_stack_ptr_t stack)
{
	ENTER();
	return (struct cds_lfs_head *)model_update(ATOM((uint64_t *)stack._s), UPDATE_EXCHANGE, 0,
						   memory_order_seq_cst);
}
