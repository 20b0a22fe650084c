//! Folding of near-duplicate threads.

use std::collections::BTreeSet;

use super::*;

const ADVERT: &str = "我们是一支二十人的小团队，负责公司内部的结算平台。希望你每周至少到岗四天，能连续工作三个月以上，\
    基础扎实，乐于沟通。我们提供免费三餐、班车和一对一的导师，表现优秀者可以留用。有意者请把简历发到站内信箱，两天内答复。";
const SALE: &str = "九成新，没有坏点，带原装支架和电源线，300元，学六楼下自取";

/// A title, a body and an author.
type ThreadFields<'a> = (&'a str, &'a str, &'a str);

fn build_thread(id: u64, (title, body, author): ThreadFields) -> Value {
    with_field(build_post(id, 0, title, body), "author", author)
}

fn are_folded(left: ThreadFields, right: ThreadFields) -> bool {
    let hits =
        TestIndex::from_posts([build_thread(1, left), build_thread(2, right)]).search("").hits;
    assert!(hits.iter().all(|hit| hit.also_at.len() == 2 - hits.len()));
    hits.len() == 1
}

#[test]
fn folds_edited_reposts() {
    let (title, edited) =
        ("【实习】云杉科技后端开发", ADVERT.replace("两天", "三天") + "先到先得！");
    for (left, right) in [
        ((title, ADVERT, "u1"), ("【急招】【实习】云杉科技后端开发啦", &*edited, "u1")),
        ((title, ADVERT, "u1"), (title, &ADVERT.replace('，', ", "), "u2")),
        (("出显示器", SALE, "u1"), ("出显示器！！", &format!("{SALE}。"), "u1")),
        (("出显示器", SALE, "u1"), ("【重发】出显示器", &format!("{SALE}哦"), "u1")),
        (
            ("云杉科技2027届校园招聘正式启动", "", "u1"),
            ("云杉科技2027届校园招聘正式启动！", "", "u1"),
        ),
    ] {
        assert!(are_folded(left, right), "{left:?} {right:?}");
    }
}

#[test]
fn does_not_group_job_posts_with_different_roles_or_cities() {
    for (left, right) in [
        ("【实习】云杉科技后端开发", "【实习】云杉科技前端开发"),
        ("【实习】云杉科技后端开发", "【社招】云杉科技后端开发"),
        ("云杉科技招聘精算师", "云杉科技招聘审计师"),
        ("云杉科技招聘（北京）", "云杉科技招聘（上海）"),
        ("云杉科技招聘（洛阳）", "云杉科技招聘（绵阳）"),
    ] {
        assert!(!are_folded((left, ADVERT, "u1"), (right, ADVERT, "u1")), "{left} {right}");
    }
    for (left, right) in [("地点：杭州", "地点：成都"), ("岗位：测试", "岗位：运维")]
    {
        let [left, right] = [left, right].map(|line| format!("{ADVERT}{line}"));
        assert!(!are_folded(("招人", &left, "u1"), ("招人", &right, "u1")), "{left} {right}");
    }
}

#[test]
fn does_not_group_short_threads_with_different_authors_or_items() {
    for (left, right) in [
        (("求助", "", "u1"), ("求助", "", "u2")),
        (("求助", "如题", "u1"), ("求助", "如题", "u1")),
        (
            ("求助", "校园卡丢了应该去哪里补办呢", "u1"),
            ("求助", "宿舍的空调遥控器在哪里领取", "u1"),
        ),
        (("出显示器", SALE, "u1"), ("出显示器", SALE, "u2")),
        (("出显示器", SALE, "u1"), ("出电视机", SALE, "u1")),
        (("读书会第3期报名", SALE, "u1"), ("读书会第4期报名", SALE, "u1")),
    ] {
        assert!(!are_folded(left, right), "{left:?} {right:?}");
    }
}

#[test]
fn generic_title_does_not_join_different_roles() {
    let titles = ["云杉科技招聘", "云杉科技招聘精算师", "云杉科技招聘审计师"];
    let posts = (1..).zip(titles).map(|(id, title)| build_thread(id, (title, ADVERT, "u1")));
    assert_eq!(TestIndex::from_posts(posts).search("云杉").hits.len(), 2);
}

#[test]
fn pages_and_counts_agree_on_distinct_threads() {
    let mut random = fastrand::Rng::with_seed(3);
    let index = TestIndex::from_posts([]);
    let cities = ["北京", "上海", "深圳", "杭州", "成都", "南京", "武汉"];
    for first_id in [1, 15, 29] {
        index.import_posts((first_id..first_id + 14).map(|id| {
            let title = format!("云杉科技招聘（{}）", cities[id as usize % cities.len()]);
            let body = format!("{ADVERT}{}", random.choice(["", "谢谢", "急", "欢迎"]).unwrap());
            build_thread(id, (&title, &body, "u1"))
        }));
    }
    for sort in [Sort::Relevance, Sort::Newest, Sort::Oldest, Sort::Replies] {
        let mut urls = Vec::new();
        for offset in (0..10).step_by(2) {
            let arguments = SearchArguments { sort, offset, limit: 2, ..build_arguments("云杉") };
            for hit in index.service.search_posts(&arguments).unwrap().hits {
                urls.extend(hit.also_at.into_iter().chain([hit.thread.url]));
            }
        }
        assert_eq!((urls.len(), BTreeSet::from_iter(&urls).len()), (42, 42), "{sort:?}");
    }
    let request = build_arguments("").to_request(&index.service).unwrap();
    let snapshot = index.service.execute_search(&request, &Default::default()).unwrap().snapshot;
    let threads = snapshot.list_board_threads(&"Talking".parse().unwrap());
    let groups = snapshot.get_repost_groups();
    assert!(groups.are_reposts(threads[0], threads[7]));
    assert!(!groups.are_reposts(threads[0], threads[1]));
    assert_eq!(groups.count_distinct(threads), cities.len());
}
