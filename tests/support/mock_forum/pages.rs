//! The mock forum's pages, from the templates in `fixtures/pages`.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fmt::Display;

use byr_mcp::model::{Day, PostTime};
use html_escape::encode_text as escape;
use serde_json::{Value, json};

use super::{Access, Board, ForumState, Post, Thread, USER};

pub(crate) struct PageRequest {
    pub target: String,
    pub logged_in: bool,
    pub is_ajax: bool,
    pub if_modified_since: String,
}

pub(crate) struct Response {
    pub status: u16,
    pub headers: Vec<String>,
    pub body: Vec<u8>,
}

impl Response {
    pub(crate) fn from_status(status: u16) -> Response {
        Response { status, headers: vec![], body: vec![] }
    }

    pub(crate) fn from_gbk_text(text: &str) -> Response {
        Response { body: encoding_rs::GBK.encode(text).0.into(), ..Response::from_status(200) }
    }

    fn from_utf8_text(text: impl Display) -> Response {
        Response { body: text.to_string().into(), ..Response::from_status(200) }
    }

    pub(crate) fn with_header(mut self, header: String) -> Response {
        self.headers.push(header);
        self
    }
}

macro_rules! fill {
    ($file:literal, $($name:ident = $value:expr),*) => {
        include_str!(concat!("../../../fixtures/pages/", $file))
            $(.replace(concat!("{", stringify!($name), "}"), &$value.to_string()))*
    };
}

/// The board in directory `Labs` of section 1; all others are directly in section 1.
const NESTED_BOARD: &str = "ML_DM";

pub(crate) fn route_request(state: &ForumState, request: &PageRequest) -> Response {
    let url: url::Url = format!("http://mock{}", request.target).parse().unwrap();
    let query = |name: &str| url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value);
    let page = query("p").or(query("page")).map_or(1, |page| page.parse().unwrap());
    let board = |name: &str| {
        state.boards.iter().find(|(board_name, _)| board_name.eq_ignore_ascii_case(name))
    };
    let path: Vec<_> = url.path().trim_end_matches(".json").split('/').skip(1).collect();
    match path[..] {
        ["robots.txt"] => Response::from_utf8_text(&state.robots),
        ["rss", _] if request.is_ajax => Response::from_gbk_text(""),
        ["rss", "topten"] => Response::from_gbk_text(&render_feed(select_top_ten(state))),
        ["rss", name] => match board(name.trim_start_matches("board-")) {
            Some((name, board)) if board.access == Access::Public => {
                render_board_feed(name, board, request)
            }
            _ => Response::from_gbk_text(""),
        },
        ["n", "b", "article", name, id] => match board(name) {
            Some((name, board)) => match board.threads.get(&id.parse().unwrap()) {
                Some(thread) => {
                    let mut data = render_mobile_thread(name, id, thread, page);
                    data["popularReplies"] =
                        state.popular_floor.map_or(json!(false), |floor| json!([{"pos": floor}]));
                    render_success(data)
                }
                None => Response::from_utf8_text(
                    "sys exception: \"gone\" in /srv/lib/model/threads.php",
                ),
            },
            None => Response::from_status(404),
        },
        ["n", ..] if !request.logged_in => Response::from_status(401),
        ["n", "b", "section"] => {
            let leaf = |name| json!({"id": name, "name": format!("{name}版"), "dir": false});
            let children: Vec<_> = state.boards.keys().map(leaf).collect();
            render_success(
                json!({"boards": [{"id": 1, "name": "校园", "dir": true, "children": children}]}),
            )
        }
        ["n", "b", "board", name] => match board(name) {
            Some((_, board)) if board.access != Access::Refused => {
                render_success(render_mobile_list(board, page))
            }
            Some(_) => Response::from_utf8_text(json!({"success": false, "message": "无此权限"})),
            None => Response::from_utf8_text(json!({"success": false, "message": "不存在的版面"})),
        },
        _ if !request.is_ajax => Response::from_status(404),
        ["user", _] => Response::from_gbk_text(
            &match request.logged_in {
                true => {
                    json!({"ajax_st": 1, "is_login": true, "id": USER, "user_name": "虚构昵称"})
                }
                false => {
                    json!({"ajax_st": 0, "ajax_code": "0101", "is_login": false, "id": "guest"})
                }
            }
            .to_string(),
        ),
        ["section", "ajax_list"] => {
            let entries = match (query("root").as_deref(), query("bo").is_some()) {
                (Some("list-section"), true) => vec![json!({"name": 1, "desc": "校园"})],
                (Some("list-section"), false) => {
                    vec![json!({"t": "<a href=\"/section/1\">校园</a>"})]
                }
                (_, flat) => Vec::from_iter(state.boards.keys().map(|name| match flat {
                    true => json!({"name": name, "desc": format!("{name}版")}),
                    false => json!({"t": format!("<a href=\"/board/{name}\">{name}版</a>")}),
                })),
            };
            Response::from_gbk_text(&Value::from(entries).to_string())
        }
        _ if !request.logged_in => render_error("您未登录,请登录后继续操作"),
        ["default"] => Response::from_gbk_text(&render_home_page(state)),
        ["section", name] => Response::from_gbk_text(&render_section(state, name)),
        [kind, name, ref id @ ..] => match board(query("b").as_deref().unwrap_or(name)) {
            None => render_error("指定的版面不存在"),
            Some((_, board)) if board.access == Access::Refused => render_error("您无权阅读此版面"),
            Some((name, board)) if kind != "article" => {
                Response::from_gbk_text(&render_desktop_list(
                    name,
                    board,
                    &Vec::from_iter(["t1", "t2"].into_iter().filter_map(query)),
                    page,
                ))
            }
            Some((name, board)) => match board.threads.get(&id[0].parse().unwrap()) {
                Some(thread) => {
                    let mut thread = thread.clone();
                    thread.posts.truncate(state.post_limit.unwrap_or(usize::MAX));
                    let link = state.popular_floor.map_or_default(|floor| {
                        format!("<a class=\"a-nice-comment-floor\">第{floor}楼</a>")
                    });
                    let html = render_desktop_thread(name, &thread, page);
                    Response::from_gbk_text(&html.replacen(
                        "别处回复的副本",
                        &format!("别处回复的副本{link}"),
                        1,
                    ))
                }
                None => render_error("指定的文章不存在或链接错误"),
            },
        },
        _ => Response::from_status(404),
    }
}

fn render_error(message: &str) -> Response {
    Response::from_gbk_text(&fill!("error.html", message = message))
}

fn render_success(data: Value) -> Response {
    Response::from_utf8_text(json!({"success": true, "data": data}))
}

/// Returns the page's items with their indexes, the clamped page number and the last page number.
fn paginate_items<T>(
    items: &[T],
    size: usize,
    requested_page: usize,
) -> (Vec<(usize, &T)>, usize, usize) {
    let last = items.len().div_ceil(size).max(1);
    let page = requested_page.clamp(1, last);
    (items.iter().enumerate().skip((page - 1) * size).take(size).collect(), page, last)
}

fn format_beijing_time(time: PostTime, format: &str) -> String {
    jiff::Timestamp::from_second(time.seconds() + 8 * 3600).unwrap().strftime(format).to_string()
}

fn format_http_date(seconds: i64) -> String {
    jiff::Timestamp::from_second(seconds).unwrap().strftime("%a, %d %b %Y %T GMT").to_string()
}

fn truncate_title(title: &str) -> String {
    let mut bytes = 0;
    let fits = |c: &char| {
        bytes += c.len_utf8().min(2);
        bytes <= 59
    };
    escape(&title.chars().take_while(fits).collect::<String>()).into()
}

fn render_post_body(post: &Post) -> String {
    escape(&post.body).replace("  ", "&nbsp;&nbsp;").replace('\n', "<br />")
}

fn render_post_content(board: &str, thread: &Thread, post: &Post) -> String {
    let (title, time) = (escape(&thread.title), format_beijing_time(post.time, "%a %b %e %T %Y"));
    format!(
        "发信人: {} (虚构昵称), 信区: {board}<br />标&nbsp;&nbsp;题: {title}<br />\
         发信站: 北邮人论坛 ({time}), 站内<br /><br />{}<br />--<br />虚构签名<br /><br />\
         <font class=\"f005\">※ 来源:·北邮人论坛·[FROM: 203.0.113.*]</font><br />",
        post.author,
        render_post_body(post)
    )
}

fn render_desktop_thread(board: &str, thread: &Thread, page: usize) -> String {
    let (posts, page, last) = paginate_items(&thread.posts, 10, page);
    let post = |(floor, post): (usize, &Post)| {
        let (id, author, content) =
            (post.id, &post.author, render_post_content(board, thread, post));
        fill!(
            "post.html",
            board = board,
            floor = floor,
            id = id,
            author = author,
            content = content
        )
    };
    let posts: String = posts.into_iter().map(post).collect();
    let pager = fill!("pager.html", total = thread.posts.len(), page = page, last = last);
    fill!(
        "thread.html",
        board = board,
        pager = pager,
        title = truncate_title(&thread.title),
        posts = posts
    )
}

fn render_mobile_thread(board: &str, id: &str, thread: &Thread, page: usize) -> Value {
    let (posts, page, last) = paginate_items(&thread.posts, 10, page);
    let post = |(floor, post): (usize, &Post)| {
        json!({"id": post.id, "pos": floor, "time": post.time.day(), "content": render_post_body(post) + "<br>--",
            "poster": {"id": post.author, "user_name": "虚构昵称", "qq": "2718281828"}})
    };
    json!({"gid": id, "title": truncate_title(&thread.title), "board": {"name": board},
        "articles": Vec::from_iter(posts.into_iter().map(post)),
        "pagination": {"current": page, "total": last.to_string()}})
}

fn sort_by_last_reply(board: &Board) -> Vec<(&u64, &Thread)> {
    let mut threads: Vec<_> = board.threads.iter().collect();
    threads.sort_by_key(|(_, thread)| {
        Reverse((thread.sticky, thread.posts.last().map(|post| post.id)))
    });
    threads
}

fn render_desktop_list(name: &str, board: &Board, words: &[Cow<str>], page: usize) -> String {
    let mut threads = sort_by_last_reply(board);
    threads.retain(|(_, thread)| {
        words.iter().all(|word| thread.title.to_lowercase().contains(&word.to_lowercase()))
    });
    let (rows, page, last) = paginate_items(&threads, if words.is_empty() { 30 } else { 80 }, page);
    let format_list_time = |post: &Post| {
        format_beijing_time(
            post.time,
            if post.time.day() == Day::today() { "%T&emsp;" } else { "%F" },
        )
    };
    let row = |(_, (id, thread)): (usize, &(&u64, &Thread))| {
        let (first, replies) = (&thread.posts[0], thread.posts.len() - 1);
        fill!(
            "list-row.html",
            class = if thread.sticky { "top" } else { "" },
            icon = board.marks.get(id).map_or("normal".into(), char::to_string),
            board = name,
            id = id,
            author = if first.id == **id { &first.author } else { "原帖已删除" },
            posted = format_list_time(first),
            replies = replies,
            replied = format_list_time(&thread.posts[replies]),
            title = truncate_title(&thread.title)
        )
    };
    let rows = match rows.is_empty() {
        true => "<tr><td>该版面没有任何主题</td></tr>".to_owned(),
        false => rows.into_iter().map(row).collect(),
    };
    let pager = fill!("pager.html", total = threads.len(), page = page, last = last);
    fill!("list.html", pager = pager, rows = rows)
}

fn render_mobile_list(board: &Board, page: usize) -> Value {
    let threads = sort_by_last_reply(board);
    let (rows, page, last) = paginate_items(&threads, 30, page);
    let row = |(_, (id, thread)): (usize, &(&u64, &Thread))| {
        json!({"gid": id, "title": truncate_title(&thread.title), "poster": thread.posts[0].author,
            "replyCount": thread.posts.len(), "replyTime": thread.posts[thread.posts.len() - 1].time.day(),
            "tag": if thread.sticky { json!("top") } else if board.marks.contains_key(id) { json!("m") } else { json!(false) }})
    };
    json!({"posts": Vec::from_iter(rows.into_iter().map(row)),
        "pagination": {"current": page, "total": last}})
}

fn render_section(state: &ForumState, section_name: &str) -> String {
    let row = |(name, board): (&String, &Board)| {
        let posts = || board.threads.values().flat_map(|thread| &thread.posts);
        let newest = board.threads.last_key_value().filter(|_| board.access != Access::Refused);
        let newest = newest.map_or("无".into(), |(id, thread)| {
            let time = format_beijing_time(thread.posts[0].time, "%F %T");
            format!(
                "<a href=\"/article/{name}/{id}\">{}</a><br />日期:&ensp;{time}",
                truncate_title(&thread.title)
            )
        });
        fill!(
            "section-row.html",
            board = name,
            title = format!("{name}版"),
            today = posts().filter(|post| post.time.day() == Day::today()).count(),
            threads = board.threads.len(),
            posts = posts().count(),
            newest = newest
        )
    };
    let boards =
        |nested| state.boards.iter().filter(move |(name, _)| (*name == NESTED_BOARD) == nested);
    let directory = "<tr><td class=\"title_1\"><a href=\"/section/Labs\">实验室</a></td></tr>";
    let rows = match section_name {
        "1" => boards(false).map(row).collect::<String>() + directory,
        "Labs" => boards(true).map(row).collect(),
        _ => "<tr><td>分区不存在任何版面</td></tr>".into(),
    };
    format!("<table class=\"board-list\"><tbody>{rows}</tbody></table>")
}

type FeedItem<'a> = (&'a str, &'a u64, &'a Thread);

/// Returns the ten public threads with the most posts.
fn select_top_ten(state: &ForumState) -> Vec<FeedItem<'_>> {
    let public = state.boards.iter().filter(|(_, board)| board.access == Access::Public);
    let mut items: Vec<FeedItem> = public
        .flat_map(|(name, entry)| {
            entry.threads.iter().map(|(id, entry)| (name.as_str(), id, entry))
        })
        .collect();
    items.sort_by_key(|(_, _, thread)| Reverse(thread.posts.len()));
    items.truncate(10);
    items
}

fn render_home_page(state: &ForumState) -> String {
    let link = |(board, id, thread): FeedItem| {
        let (title, count) = (truncate_title(&thread.title), thread.posts.len());
        format!("<li><a href=\"/article/{board}/{id}\">{title}(<span>{count}</span>)</a></li>")
    };
    let links: String = select_top_ten(state).into_iter().map(link).collect();
    format!("<ul><li id=\"topten\"><div><ul>{links}</ul></div></li></ul>")
}

fn render_board_feed(name: &str, board: &Board, request: &PageRequest) -> Response {
    // `Last-Modified` is derived from thread ids, so two threads in one second give two versions.
    let version = format_http_date(board.threads.keys().sum::<u64>() as i64);
    if request.if_modified_since == version {
        return Response::from_status(304);
    }
    let newest = board.threads.iter().rev().take(20).map(|(id, thread)| (name, id, thread));
    let mut escaped = render_feed(newest.collect());
    for thread in board.threads.values() {
        let title = |text: &str| format!("<title>{text}</title>");
        escaped = escaped.replace(&title(&thread.title), &title(&truncate_title(&thread.title)));
    }
    Response::from_gbk_text(&escaped).with_header(format!("Last-Modified: {version}"))
}

/// Renders RSS with unescaped titles, as in the top-ten feed.
fn render_feed(items: Vec<FeedItem>) -> String {
    let item = |(board, id, thread): FeedItem| {
        let first = &thread.posts[0];
        fill!(
            "feed-item.xml",
            board = board.replace('_', "%5F"),
            id = id,
            author = first.author,
            date = format_http_date(first.time.seconds()),
            title = thread.title,
            content = if first.id == *id {
                render_post_content(board, thread, first)
            } else {
                String::new()
            }
        )
    };
    let items: String = items.into_iter().map(item).collect();
    format!("<?xml version=\"1.0\" encoding=\"gb2312\" ?><rss><channel>{items}</channel></rss>")
}
