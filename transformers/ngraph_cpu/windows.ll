; What runtime.ll needs from Windows.

declare i32 @SwitchToThread()
declare i32 @QueryPerformanceCounter(ptr)
declare i32 @QueryPerformanceFrequency(ptr)

define internal void @yield_core() nounwind {
  %ignored = call i32 @SwitchToThread()
  ret void
}

; Whole seconds are scaled apart from the rest, as the product would overflow within minutes.
define i64 @ngraph_nanoseconds() nounwind {
  %answer = alloca i64, align 8
  %has.rate = call i32 @QueryPerformanceFrequency(ptr %answer)
  %rate = load i64, ptr %answer
  %has.ticks = call i32 @QueryPerformanceCounter(ptr %answer)
  %ticks = load i64, ptr %answer
  %seconds = udiv i64 %ticks, %rate
  %rest = urem i64 %ticks, %rate
  %whole = mul i64 %seconds, 1000000000
  %scaled = mul i64 %rest, 1000000000
  %fraction = udiv i64 %scaled, %rate
  %sum = add i64 %whole, %fraction
  ret i64 %sum
}
