/* Counts the threads of a parallel region before a fork, and in the child. The argument is the
 * number of seconds after which the child counts as hung. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static int count_threads(void) {
  int threads = 0;
#pragma omp parallel reduction(+ : threads)
  threads++;
  return threads;
}

int main(int argc, char** argv) {
  int status;
  if (argc != 2) return 2;
  omp_set_num_threads(3);
  printf("parent: %d\n", count_threads());
  if (fork() == 0) {
    alarm(atoi(argv[1]));
    _exit(count_threads());
  }
  wait(&status);
  if (WIFEXITED(status))
    printf("child: %d\n", WEXITSTATUS(status));
  else
    puts("child: hung");
  return 0;
}
