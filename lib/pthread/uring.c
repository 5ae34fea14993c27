/* The reference build has no io_uring, and so always uses the blocking back end. */
#include "base/operation.h"

int heddle__uring_open(int wake_fd, finish_fn *finish, struct backend **backend)
{
	(void)wake_fd;
	(void)finish;
	(void)backend;
	return -ENOSYS;
}
