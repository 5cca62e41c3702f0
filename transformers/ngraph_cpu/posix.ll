; What runtime.ll needs from Linux and macOS. CLOCK stands for the number of a clock.

declare i32 @sched_yield()
declare i32 @clock_gettime(i32, ptr)

define internal void @yield_core() nounwind {
  %ignored = call i32 @sched_yield()
  ret void
}

define i64 @ngraph_nanoseconds() nounwind {
  %time = alloca [2 x i64]
  %status = call i32 @clock_gettime(i32 CLOCK, ptr %time)
  %seconds = load i64, ptr %time
  %rest.at = getelementptr i64, ptr %time, i64 1
  %rest = load i64, ptr %rest.at
  %whole = mul i64 %seconds, 1000000000
  %sum = add i64 %whole, %rest
  ret i64 %sum
}
