/* See service.h. */
#include "io/service.h"

#include "os/cpus.h"

THREAD_LOCAL const struct heddle_io *heddle__io_served;

struct io_thread *heddle__io_choose_thread(const struct heddle_io *io)
{
	const unsigned count = io_thread_count(io);
	struct io_thread *best = io->threads[0];
	unsigned least = UINT_MAX;

	for (unsigned number = 0; count > 1 && number < count && least >= IO_BEHIND; number++) {
		const unsigned load = atomic_load_explicit(&io->threads[number]->load, relaxed);

		if (load < least) {
			least = load;
			best = io->threads[number];
		}
	}
	return best;
}

/* Spinning needs a whole CPU to spare while this thread and those before it work. */
void heddle__io_review_spinning(struct io_thread *thread)
{
	const unsigned needed = thread->number + 2;
	const bool spins = !thread->io->config.never_spin &&
			   heddle__whole_cpus(heddle__thread_settings_cpus(&thread->io->thread_settings)) >= needed;

	/* Submitters read this cache line, so it is written only for a change. */
	if (spins != atomic_load_explicit(&thread->spins, relaxed))
		atomic_store_explicit(&thread->spins, spins, relaxed);
}
