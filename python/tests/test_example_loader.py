"""The example extension's loader."""


def test_batches_lie_in_shared_memory_can_be_written_and_outlive_the_loader(python):
    result = python("""
        import kernels
        def file_at(address):
            for line in open("/proc/self/maps"):
                start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
                if start <= address < end:
                    return line
        loader = kernels.picture_loader(40, 4)
        kept = []
        for epoch in range(3):
            for number, (pixels, indices) in enumerate(loader):
                assert pixels.shape == (4, 3, 64, 64) and pixels.dtype == "float32"
                assert "memfd:forkpool" in file_at(pixels.ctypes.data)
                assert (pixels.T == indices).all()
                pixels -= 0.5
                if number == 3:
                    kept.append((pixels[1], indices[1]))
            print(number + 1, len(loader), loader.position)
        del loader, pixels
        assert all((picture == index - 0.5).all() for picture, index in kept)
    """)
    assert result.stdout == "10 10 (1, 0)\n10 10 (2, 0)\n10 10 (3, 0)\n"


def test_a_rank_resumes_from_its_position(python):
    python("""
        import kernels
        first = kernels.picture_loader(50, 4, shard=(1, 2))
        next(first), next(first)
        second = kernels.picture_loader(50, 4, shard=(1, 2), position=first.position)
        rests = [[indices for _, indices in loader] for loader in (first, second)]
        assert rests[0] == rests[1] and len(rests[0]) == 5
    """)


def test_a_checkpoint_resumes_on_other_ranks_or_says_why_not(python):
    result = python("""
        import kernels
        seen = []
        for rank in range(2):
            loader = kernels.picture_loader(48, 4, shard=(rank, 2))
            seen += next(loader)[1]
        text = loader.checkpoint
        for rank in range(4):
            for _, indices in kernels.picture_loader(48, 3, shard=(rank, 4), position=text):
                seen += indices
        assert sorted(seen) == list(range(48))
        for length, position in (49, text), (48, text[:-1]):
            try:
                next(kernels.picture_loader(length, 4, position=position))
            except (RuntimeError, ValueError) as error:
                print(error)
    """)
    assert "length was 48 and is now 49" in result.stdout and "cut short" in result.stdout


def test_ctrl_c_ends_a_wait_and_loses_no_batch(python):
    result = python("""
        import kernels
        import numpy
        from datetime import timedelta
        loader = kernels.picture_loader(1, 1, delay=timedelta(seconds=4))
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        try:
            next(loader)
        except KeyboardInterrupt:
            print(loader.position, next(loader)[1])
    """)
    assert (result.stdout, result.stderr) == ("(0, 0) [0]\n", "")
