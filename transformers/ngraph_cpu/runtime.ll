; The thread pool, and the way back into Python. runtime.py describes the table's first slots.
; RELAX stands for an instruction that idles for some tens of cycles, in which spins are counted.
; posix.ll or windows.ll is appended.

; The job that is running: kernel, table, slots, and the count of finished tasks.
@kernel = internal global ptr null, align 64
@table = internal global ptr null
@slots = internal global ptr null
@finished = internal global i64 0, align 64
; For each worker, on a cache line of its own: its unclaimed tasks, as
; threads << 48 | end << 24 | first. One word says all that a claim needs.
@ranges = internal global [1024 x [8 x i64]] zeroinitializer, align 64
; 1 while a caller has the pool. Other callers run their tasks alone.
@taken = internal global i64 0, align 64
; For each worker, whether it sleeps and the Python lock that it sleeps on.
@asleep = internal global [1024 x i64] zeroinitializer, align 64
@locks = internal global [1024 x ptr] zeroinitializer, align 64

declare ptr @PyThread_allocate_lock()
declare i32 @PyThread_acquire_lock(ptr, i32)
declare void @PyThread_release_lock(ptr)
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare i32 @PyErr_CheckSignals()
declare void @PyErr_Fetch(ptr, ptr, ptr)
declare void @PyErr_NormalizeException(ptr, ptr, ptr)
declare ptr @PyObject_CallOneArg(ptr, ptr)
declare ptr @PyLong_FromLongLong(i64)
declare void @Py_DecRef(ptr)

; Runs the tasks in the range of %owner, and gives their count. The owner takes them from the front
; and others from the back, so that each worker tends to keep its data from one kernel to the next.
define internal i64 @drain(i64 %owner, i64 %worker) nounwind {
start:
  %range = getelementptr [8 x i64], ptr @ranges, i64 %owner
  %steals = icmp ne i64 %owner, %worker
  %change = select i1 %steals, i64 -16777216, i64 1
  br label %look
look:
  %done = phi i64 [0, %start], [%done, %claim], [%more, %run]
  %word = load atomic i64, ptr %range seq_cst, align 8
  %first = and i64 %word, 16777215
  %upper = lshr i64 %word, 24
  %end = and i64 %upper, 16777215
  %threads = lshr i64 %word, 48
  %some = icmp ult i64 %first, %end
  %invited = icmp ult i64 %worker, %threads
  %open = and i1 %some, %invited
  br i1 %open, label %claim, label %none
claim:
  %claimed = add i64 %word, %change
  %outcome = cmpxchg ptr %range, i64 %word, i64 %claimed seq_cst seq_cst
  %won = extractvalue { i64, i1 } %outcome, 1
  br i1 %won, label %run, label %look
run:
  %last = sub i64 %end, 1
  %task = select i1 %steals, i64 %last, i64 %first
  %kernel = load ptr, ptr @kernel
  %table = load ptr, ptr @table
  %slots = load ptr, ptr @slots
  %base = load ptr, ptr %table
  %pitch.at = getelementptr i64, ptr %table, i64 1
  %pitch = load i64, ptr %pitch.at
  %distance = mul i64 %pitch, %worker
  %scratch = getelementptr i8, ptr %base, i64 %distance
  call void %kernel(ptr %table, ptr %slots, i64 %task, ptr %scratch)
  %more = add i64 %done, 1
  br label %look
none:
  ret i64 %done
}

; Drains the worker's own range, and then each other's in turn.
define internal void @share(i64 %worker, i64 %threads) nounwind {
start:
  br label %next
next:
  %turn = phi i64 [0, %start], [%later, %counted]
  %sum = add i64 %worker, %turn
  %owner = urem i64 %sum, %threads
  %done = call i64 @drain(i64 %owner, i64 %worker)
  %any = icmp ne i64 %done, 0
  br i1 %any, label %count, label %counted
count:
  %before = atomicrmw add ptr @finished, i64 %done seq_cst
  br label %counted
counted:
  %later = add i64 %turn, 1
  %others = icmp ult i64 %later, %threads
  br i1 %others, label %next, label %end
end:
  ret void
}

; Workers form a binary tree, in which each wakes its two children if the job is for them.
define internal void @wake_children(i64 %worker, i64 %threads) nounwind {
start:
  %double = shl i64 %worker, 1
  %left = add i64 %double, 1
  %beyond = add i64 %double, 3
  %stop = call i64 @llvm.umin.i64(i64 %beyond, i64 %threads)
  br label %test
test:
  %child = phi i64 [%left, %start], [%sibling, %visited]
  %exists = icmp ult i64 %child, %stop
  br i1 %exists, label %visit, label %end
visit:
  %asleep = getelementptr i64, ptr @asleep, i64 %child
  %state = load atomic i64, ptr %asleep seq_cst, align 8
  %sleeps = icmp ne i64 %state, 0
  br i1 %sleeps, label %claim, label %visited
claim:
  %was = atomicrmw xchg ptr %asleep, i64 0 seq_cst
  %won = icmp ne i64 %was, 0
  br i1 %won, label %wake, label %visited
wake:
  %lock.at = getelementptr ptr, ptr @locks, i64 %child
  %lock = load ptr, ptr %lock.at
  call void @PyThread_release_lock(ptr %lock)
  br label %visited
visited:
  %sibling = add i64 %child, 1
  br label %test
end:
  ret void
}

define internal i1 @has_tasks(i64 %word) nounwind {
  %first = and i64 %word, 16777215
  %upper = lshr i64 %word, 24
  %end = and i64 %upper, 16777215
  %some = icmp ult i64 %first, %end
  ret i1 %some
}

; A worker watches its own range for a short while after its last task, then sleeps until woken.
define void @ngraph_work(i64 %worker) nounwind {
start:
  %lock = call ptr @PyThread_allocate_lock()
  %held = call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  %lock.at = getelementptr ptr, ptr @locks, i64 %worker
  store ptr %lock, ptr %lock.at
  %asleep = getelementptr i64, ptr @asleep, i64 %worker
  %range = getelementptr [8 x i64], ptr @ranges, i64 %worker
  br label %poll
poll:
  %idle = phi i64 [0, %start], [0, %work], [%longer, %spin], [0, %stay]
  %word = load atomic i64, ptr %range seq_cst, align 8
  %some = call i1 @has_tasks(i64 %word)
  br i1 %some, label %work, label %spin
work:
  %latest = load atomic i64, ptr %range seq_cst, align 8
  %threads = lshr i64 %latest, 48
  call void @wake_children(i64 %worker, i64 %threads)
  call void @share(i64 %worker, i64 %threads)
  br label %poll
spin:
  RELAX
  %longer = add i64 %idle, 1
  %patient = icmp ult i64 %longer, 8192
  br i1 %patient, label %poll, label %doze
doze:
  ; A launch just before this has found the worker awake, so it looks once more.
  store atomic i64 1, ptr %asleep seq_cst, align 8
  %again = load atomic i64, ptr %range seq_cst, align 8
  %missed = call i1 @has_tasks(i64 %again)
  br i1 %missed, label %stay, label %sleep
stay:
  %was = atomicrmw xchg ptr %asleep, i64 0 seq_cst
  %unwoken = icmp ne i64 %was, 0
  br i1 %unwoken, label %poll, label %sleep
sleep:
  %woken = call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  br label %work
}

; Runs the tasks from %first to before %stop.
define void @ngraph_launch(ptr %table, ptr %slots, ptr %kernel, i64 %first, i64 %stop, i64 %threads) nounwind {
start:
  %several = icmp ugt i64 %threads, 1
  %countable = icmp ult i64 %stop, 16777216
  %shareable = and i1 %several, %countable
  br i1 %shareable, label %take, label %alone
take:
  %outcome = cmpxchg ptr @taken, i64 0, i64 1 seq_cst seq_cst
  %won = extractvalue { i64, i1 } %outcome, 1
  br i1 %won, label %publish, label %alone
alone:
  %scratch = load ptr, ptr %table
  br label %next
next:
  %task = phi i64 [%first, %alone], [%following, %next]
  call void %kernel(ptr %table, ptr %slots, i64 %task, ptr %scratch)
  %following = add i64 %task, 1
  %more = icmp ult i64 %following, %stop
  br i1 %more, label %next, label %end
publish:
  store ptr %kernel, ptr @kernel
  store ptr %table, ptr @table
  store ptr %slots, ptr @slots
  store atomic i64 %first, ptr @finished monotonic, align 8
  %tasks = sub i64 %stop, %first
  %high = shl i64 %threads, 48
  br label %deal
deal:
  %worker = phi i64 [0, %publish], [%other, %deal]
  %from = phi i64 [%first, %publish], [%to, %deal]
  %other = add i64 %worker, 1
  %scaled = mul i64 %tasks, %other
  %dealt = udiv i64 %scaled, %threads
  %to = add i64 %first, %dealt
  %middle = shl i64 %to, 24
  %upper = or i64 %high, %middle
  %word = or i64 %upper, %from
  %range = getelementptr [8 x i64], ptr @ranges, i64 %worker
  store atomic i64 %word, ptr %range release, align 8
  %others = icmp ult i64 %other, %threads
  br i1 %others, label %deal, label %help
help:
  fence seq_cst
  call void @wake_children(i64 0, i64 %threads)
  call void @share(i64 0, i64 %threads)
  br label %wait
wait:
  %spins = phi i64 [0, %help], [%longer, %spin], [%longer, %yield]
  %count = load atomic i64, ptr @finished seq_cst, align 8
  %complete = icmp eq i64 %count, %stop
  br i1 %complete, label %release, label %spin
spin:
  RELAX
  %longer = add i64 %spins, 1
  %patient = icmp ult i64 %longer, 8192
  br i1 %patient, label %wait, label %yield
yield:
  call void @yield_core()
  br label %wait
release:
  store atomic i64 0, ptr @taken release, align 8
  br label %end
end:
  ret void
}

; After a fork the workers are gone, perhaps in the middle of a job.
define void @ngraph_forget_workers() nounwind {
  store i64 0, ptr @taken
  call void @llvm.memset.p0.i64(ptr @ranges, i8 0, i64 65536, i1 false)
  call void @llvm.memset.p0.i64(ptr @asleep, i8 0, i64 8192, i1 false)
  ret void
}

; Moves a pending exception into the table, and gives the interpreter back.
define internal i32 @leave_python(ptr %table, i32 %state, i1 %failed) nounwind {
start:
  br i1 %failed, label %fetch, label %end
fetch:
  %type = getelementptr ptr, ptr %table, i64 4
  %value = getelementptr ptr, ptr %table, i64 5
  %traceback = getelementptr ptr, ptr %table, i64 6
  call void @PyErr_Fetch(ptr %type, ptr %value, ptr %traceback)
  call void @PyErr_NormalizeException(ptr %type, ptr %value, ptr %traceback)
  br label %end
end:
  call void @PyGILState_Release(i32 %state)
  %status = zext i1 %failed to i32
  ret i32 %status
}

define i32 @ngraph_ask_host(ptr %table, i64 %number) nounwind {
  %state = call i32 @PyGILState_Ensure()
  %host.at = getelementptr ptr, ptr %table, i64 2
  %host = load ptr, ptr %host.at
  %argument = call ptr @PyLong_FromLongLong(i64 %number)
  %result = call ptr @PyObject_CallOneArg(ptr %host, ptr %argument)
  call void @Py_DecRef(ptr %argument)
  call void @Py_DecRef(ptr %result)
  %failed = icmp eq ptr %result, null
  %status = call i32 @leave_python(ptr %table, i32 %state, i1 %failed)
  ret i32 %status
}

; Loops report their work here. Every few hundredths of a second, signal handlers get to run.
define i32 @ngraph_poll(ptr %table, i64 %work) nounwind {
start:
  %meter = getelementptr i64, ptr %table, i64 3
  %before = load i64, ptr %meter
  %total = add i64 %before, %work
  %due = icmp ugt i64 %total, 20000000
  %kept = select i1 %due, i64 0, i64 %total
  store i64 %kept, ptr %meter
  br i1 %due, label %check, label %end
check:
  %state = call i32 @PyGILState_Ensure()
  %signalled = call i32 @PyErr_CheckSignals()
  %failed = icmp ne i32 %signalled, 0
  %status = call i32 @leave_python(ptr %table, i32 %state, i1 %failed)
  ret i32 %status
end:
  ret i32 0
}
