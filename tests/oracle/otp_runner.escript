#!/usr/bin/env escript
%%! +S 1 +sbwt none +sbwtdcpu none +sbwtdio none
%% Reads steps (Erlang terms) from stdin and applies them to real supervisors.
%% Once the tree is quiet it prints what happened, one fact a line, then "done".
-module(otp_runner).
-mode(compile).
-export([main/1, init/1, log/2, start_supervisor/1, start_worker/1, unless_held/2, unless_held/3, unless_held/4,
         worker/2]).

main(_) ->
    register(runner, self()),
    process_flag(trap_exit, true),
    ets:new(facts, [named_table, public]),
    ets:new(heard, [named_table, public, duplicate_bag]),
    logger:remove_handler(default),
    logger:add_handler(watch, ?MODULE, #{}),
    serve().

serve() ->
    case io:read("") of
        {ok, Step} ->
            Result = apply_step(Step),
            Children = settle(unknown),
            [say([event, Kind, Name]) || {_, Kind, Name} <- lists:sort(events())],
            [say([if is_pid(Pid) -> running; true -> stopped end, Name]) || {Name, Pid} <- Children],
            [say([link, Name, name(Other)]) || {Name, Pid} <- Children, is_pid(Pid), Other <- partners(Pid)],
            [say([heard | Message]) || {_, Message} <- ets:take(heard, message)],
            say([result, outcome(Result)]),
            say([done]),
            serve();
        eof ->
            ok
    end.

say(Words) -> io:format("~s~n", [lists:join(" ", [atom_to_list(Word) || Word <- Words])]).

outcome({error, Why}) when is_atom(Why) -> Why;
outcome({error, _}) -> start_failed;
outcome(_) -> ok.

%% Steps

apply_step({boot, Tree}) ->
    ets:delete_all_objects(facts),
    erase(root),
    case start_supervisor(Tree) of
        {ok, Root} -> put(root, Root);
        Error -> Error
    end;
apply_step({shutdown}) -> await(get(root), fun(Pid) -> exit(Pid, shutdown) end);
apply_step({exit, Name}) -> await(pid(Name), fun(Pid) -> Pid ! {die, normal} end);
apply_step({crash, Name}) -> await(pid(Name), fun(Pid) -> Pid ! {die, crashed} end);
apply_step({kill, Name}) ->
    await(pid(Name), fun(Pid) -> erlang:trace(Pid, false, [all]), exit(Pid, kill) end);
apply_step({stop_instance, Name, Pool}) -> call(terminate_child, Pool, pid(Name));
apply_step({stop, Name, Parent, _}) ->
    Result = call(terminate_child, Parent, Name),
    Result =:= ok andalso ets:insert(facts, {{held, Name}, true}),
    Result;
apply_step({start, Name, Parent, Subtree}) ->
    [ets:delete(facts, {held, Below}) || is_down(Name, pid(Parent)), Below <- Subtree],
    call(restart_child, Parent, Name);
apply_step({restart, Name, Parent, Subtree}) ->
    ok = call(terminate_child, Parent, Name),
    apply_step({start, Name, Parent, Subtree});
apply_step({spawn, Pool, Id}) -> call(start_child, Pool, [Id]);
apply_step({spawn, Pool, Id, Owner}) -> call(start_child, Pool, [Id, pid(Owner)]);
apply_step({add, Parent, Node}) -> call(start_child, Parent, spec(Node));
apply_step({remove, Parent, #{name := Name, restart := Restart}}) ->
    ok = call(terminate_child, Parent, Name),
    ets:delete(facts, {held, Name}),
    Restart =:= temporary orelse call(delete_child, Parent, Name);
apply_step({Verb, Name, Other}) when Verb =:= link; Verb =:= unlink ->
    pid(Name) ! {Verb, pid(Other)},
    receive {Verb, done} -> ok end.

call(Function, Supervisor, Argument) ->
    case pid(Supervisor) of
        undefined -> {error, noproc};
        Pid -> supervisor:Function(Pid, Argument)
    end.

is_down(_, undefined) -> false;
is_down(Name, Parent) -> [x || {Id, undefined, _, _} <- supervisor:which_children(Parent), Id =:= Name] =/= [].

await(Pid, Action) ->
    Ref = monitor(process, Pid),
    Action(Pid),
    receive {'DOWN', Ref, _, _, _} -> ok end.

pid(Name) ->
    Alive = [Pid || [Pid] <- ets:match(facts, {'$1', Name}), is_pid(Pid), is_process_alive(Pid)],
    hd(Alive ++ [undefined]).

name(Pid) -> ets:lookup_element(facts, Pid, 2).

is_worker(Pid) -> is_pid(Pid) andalso ets:member(facts, {worker, Pid}).

partners(Pid) ->
    {links, Links} = process_info(Pid, links),
    [Other || is_worker(Pid), Other <- Links, is_worker(Other), not owns(Pid, Other), not owns(Other, Pid)].

owns(Owner, Instance) -> ets:member(facts, {owns, Owner, Instance}).

%% Quiet means that two looks in a row find the same tree, all of it alive.

settle(Before) ->
    Root = get(root),
    Now = case is_pid(Root) andalso is_process_alive(Root) of
              true -> try look({root, Root, supervisor, []}) catch _:_ -> busy end;
              false -> []
          end,
    if Now =:= Before, Now =/= busy -> Now;
       true -> erlang:yield(), settle(Now)
    end.

look({Id, undefined, _, _}) ->
    [{Id, undefined}];
look({_, Pid, Type, _}) ->
    true = is_process_alive(Pid),
    Type =:= worker andalso ask_if_staying(Pid),
    Below = case Type of supervisor -> supervisor:which_children(Pid); worker -> [] end,
    Named = [Child || {_, Each, _, _} = Child <- Below, not is_pid(Each) orelse ets:member(facts, Each)],
    [{name(Pid), Pid} | lists:flatmap(fun look/1, lists:reverse(Named))].

%% A worker that a link is taking down never answers, so the look fails when it has gone.
ask_if_staying(Pid) ->
    Ref = monitor(process, Pid),
    Pid ! {staying, Ref},
    receive
        {staying, Ref} -> demonitor(Ref, [flush]);
        {'DOWN', Ref, _, _, _} -> error(gone)
    end.

%% Events. A killed worker cannot report, so its end is traced; both share one counter.

event(Kind, Name) -> runner ! {event, erlang:unique_integer([monotonic]), Kind, Name}.

events() ->
    Ref = erlang:trace_delivered(all),
    receive {trace_delivered, all, Ref} -> drain() end.

drain() ->
    receive
        {event, Order, Kind, Name} -> [{Order, Kind, Name} | drain()];
        {trace_ts, Pid, exit, killed, {_, Order}} -> [{Order, killed, name(Pid)} | drain()];
        Other when element(1, Other) =:= trace_ts; element(1, Other) =:= 'EXIT' -> drain()
    after 0 -> []
    end.

log(#{msg := {report, #{label := {supervisor, shutdown}}}}, _) -> event('gave-up', name(self()));
log(_, _) -> ok.

%% Supervisors. OTP has no `instances`: they are start_child calls made as the pool starts.

start_supervisor(#{instances := Count} = Node) ->
    case supervisor:start_link(?MODULE, Node) of
        {ok, Pid} ->
            [{ok, _} = supervisor:start_child(Pid, [fresh_id(Node, N)]) || N <- lists:seq(1, Count)],
            {ok, Pid};
        Error ->
            Error
    end.

fresh_id(#{name := Pool, children := [#{children := _} = Template]}, Number) ->
    Number =:= 1 andalso event('pool-starts', Pool),
    release(instance(Template, Number)),
    Number;
fresh_id(_, _) ->
    '*'.

release(#{name := Name} = Node) ->
    ets:delete(facts, {held, Name}),
    lists:foreach(fun release/1, maps:get(children, Node, [])).

instance(#{name := Name} = Node, Id) ->
    Named = Node#{name := list_to_atom(lists:concat([Name, "@", Id])), template => Name},
    case Node of
        #{children := Children} -> Named#{children := [instance(Child, Id) || Child <- Children]};
        _ -> Named
    end.

init(#{name := Name, children := Children} = Node) ->
    ets:insert(facts, {self(), Name}),
    {ok, {maps:with([strategy, intensity, period, auto_shutdown], Node), lists:map(fun spec/1, Children)}}.

spec(#{name := Name} = Node) ->
    {Type, Start} = case Node of
                        #{children := _} -> {supervisor, start_supervisor};
                        _ -> {worker, start_worker}
                    end,
    Keys = maps:with([restart, shutdown, significant], Node),
    Keys#{id => Name, type => Type, start => {?MODULE, unless_held, [Start, Node]}}.

%% A child stopped by hand answers `ignore`, which is how OTP keeps one down.

unless_held(Start, #{name := Name} = Node) ->
    case ets:member(facts, {held, Name}) of
        true -> ignore;
        false -> ?MODULE:Start(Node)
    end.

unless_held(start_worker, Node, '*') -> start_worker(instance(maps:remove(failing_starts, Node), '*'));
unless_held(Start, Node, Id) -> ?MODULE:Start(instance(Node, Id)).

%% The pool may restart an instance that has ended with its owner. It takes no `ignore` at a restart, so it
%% gets an idle process, which has no name and is never shown.
unless_held(start_worker, Node, Id, Owner) ->
    case is_process_alive(Owner) of
        true -> start_worker(instance(Node#{owner => Owner}, Id));
        false -> {ok, spawn_link(timer, sleep, [infinity])}
    end.

%% Workers

start_worker(#{name := Name} = Node) -> proc_lib:start_link(?MODULE, worker, [Name, Node]).

worker(Label, Node) ->
    process_flag(trap_exit, true),
    ets:insert(facts, [{self(), Label}, {{worker, self()}, true}]),
    erlang:trace(self(), true, [procs, strict_monotonic_timestamp, {tracer, whereis(runner)}]),
    [begin link(Owner), ets:insert(facts, {{owns, Owner, self()}, true}) end || #{owner := Owner} <- [Node]],
    event(start, Label),
    case start_fails(Node) of
        true ->
            event('start-failed', Label),
            proc_lib:init_ack({error, start_failed}),
            is_map_key(owner, Node) andalso exit(start_failed);
        false ->
            event(ready, Label),
            proc_lib:init_ack({ok, self()}),
            work(Label, Node)
    end.

work(Label, Node) ->
    receive
        {die, Reason} ->
            exit(Reason);
        {staying, Ref} ->
            runner ! {staying, Ref};
        {Verb, Other} when Verb =:= link; Verb =:= unlink ->
            erlang:Verb(Other),
            runner ! {Verb, done};
        {'EXIT', Owner, _} when Owner =:= map_get(owner, Node) ->
            %% So does a gen_server whose parent has exited, for any reason.
            event('owner-link', Label),
            clean_up(Label, Node),
            exit(shutdown);
        {'EXIT', From, Reason} ->
            case {relation_to(From), Reason} of
                {instance, _} ->
                    instance_ended(Label, Node, name(From), Reason =:= normal orelse Reason =:= shutdown);
                {partner, normal} ->
                    ok;
                {partner, _} ->
                    event('link-fires', Label),
                    clean_up(Label, Node),
                    exit(linked);
                {supervisor, _} ->
                    %% supd's links do not pass on a stop, so here they are undone first.
                    lists:foreach(fun erlang:unlink/1, partners(self())),
                    clean_up(Label, Node),
                    exit(stop_reason(Node))
            end
    end,
    work(Label, Node).

relation_to(Pid) ->
    case {owns(self(), Pid), is_worker(Pid)} of
        {true, _} -> instance;
        {_, true} -> partner;
        _ -> supervisor
    end.

instance_ended(Label, #{trap_exit := true}, Instance, IsNormal) ->
    ets:insert(heard, {message, [Label, Instance, if IsNormal -> normal; true -> abnormal end]});
instance_ended(_, _, _, true) ->
    ok;
instance_ended(Label, Node, Instance, false) ->
    event('owner-link', Instance),
    clean_up(Label, Node),
    exit(linked).

start_fails(#{name := Name, failing_starts := Failing} = Node) ->
    lists:member(count({starts, maps:get(template, Node, Name)}), Failing);
start_fails(_) -> false.

count(Key) -> ets:update_counter(facts, Key, 1, {Key, 0}).

clean_up(Label, Node) ->
    event('asked-to-stop', Label),
    case {Node, count({stops, Label})} of
        {#{takes_down := Victim}, 1} -> event(crashed, Victim), apply_step({crash, Victim});
        _ -> ok
    end,
    timer:sleep(maps:get(cleanup, Node, infinity)),
    event(ended, Label).

stop_reason(#{owner := _}) -> shutdown;
stop_reason(#{stop_status := '0'}) -> normal;
stop_reason(#{stop_status := '1'}) -> crashed;
stop_reason(_) -> shutdown.
